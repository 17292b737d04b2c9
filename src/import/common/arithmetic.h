// Arithmetic that the frameworks have as operators, in terms of the IR's primitives.
#pragma once

#include "ir/builder.h"

namespace kiln {

Value logical_not(Builder& b, Value x);
Value sign(Builder& b, Value x);
Value square(Builder& b, Value x);
Value reciprocal_sqrt(Builder& b, Value x);

/// Python's // and %.
Value floor_divide(Builder& b, Value x, Value y);
Value floor_modulo(Builder& b, Value x, Value y);

/// A matrix product with NumPy's broadcasting of the leading axes.
Value matmul(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs);

}  // namespace kiln
