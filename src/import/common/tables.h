// Functions of narrow integers, computed ahead of time for every argument.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace kiln {

/// One `table` node that maps the 8-bit `x` through a function, whose results saturate to the type `to`.
Value tabulate(Builder& b, Value x, DType to, const std::function<double(int64_t)>& function);

/// One `table` node in place of the elementwise nodes that `compute` makes of the 8-bit `x`.
Value tabulate(Builder& b, Value x, const std::function<Value(Builder&, Value)>& compute);

/// Entries `index` and `index + 1` of a list of int32 numbers.
struct Neighbours {
  Value left;
  Value right;
};

Neighbours neighbours(Builder& b, const Ints& entries, Value index);

}  // namespace kiln
