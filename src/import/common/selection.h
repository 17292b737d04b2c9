// Operators whose result's size depends on the data. With constant operands, it is a constant all the same.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// The row-major positions of the elements that are not zero, as an int32 vector.
Value nonzero_positions(Builder& b, Value x);

/// Their coordinates, as int64 [count, rank].
Value nonzero(Builder& b, Value x);

/// The coordinates of row-major positions in an array of that shape, along a new last axis.
Value unravel(Builder& b, Value places, const Shape& shape);

/// One more than the largest of the ids, or 0 if there are none.
Dim count_ids(Builder& b, Value ids);

/// The order that undoes a permutation. Both are int32 vectors.
Value invert_permutation(Builder& b, Value order);

/// The distinct slices of a tensor, in the order in which they first occur. The vectors are int32.
struct Distinct {
  Value values;
  Value firsts;   ///< For each of the values, where it first occurs.
  Value inverse;  ///< For each slice of the tensor, its place among the values.
  Value counts;
};

Distinct unique(Builder& b, Value x, int64_t axis = 0);
/// The same in ascending order, which for slices is that of a dictionary.
Distinct sorted_unique(Builder& b, Value x, int64_t axis);

}  // namespace kiln
