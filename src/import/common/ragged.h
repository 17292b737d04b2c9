// Tensors of one rank and any extents, laid end to end in a vector. A table has an int32 row for each: its offset,
// and then its extents. An offset of -1 stands for a tensor of zeros that is not stored.
#pragma once

#include "import/common/lists.h"

namespace kiln {

struct Ragged {
  Value data;
  Value table;
};

/// The table for `count` tensors of one shape that lie side by side from `offset` on.
Value regular_table(Builder& b, Dim offset, Dim count, const Shape& shape);

/// The pieces of `x` along its first axis, of the sizes in the vector `lengths`.
Ragged split_ragged(Builder& b, Value x, Value lengths);

/// The run fails unless the stored tensors all have one shape, and that fits `pattern`.
Value stack_ragged(Builder& b, Ragged ragged, const ShapePattern& pattern);

/// The same for all axes but the first, along which they are joined. Also gives each one's extent along it.
std::pair<Value, Value> concat_ragged(Builder& b, Ragged ragged, const ShapePattern& pattern);

}  // namespace kiln
