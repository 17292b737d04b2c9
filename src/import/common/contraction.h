// Convolutions and matrix products that are described first and emitted later, so that a quantised lowering can
// change their operands in between.
#pragma once

#include "ir/builder.h"

namespace kiln {

struct Contraction {
  Op op;
  Value input;
  Value weights;
  Attributes attributes;

  void set_zero_points(int64_t of_input, int64_t of_weights);
};

/// Describes a matrix product with NumPy's broadcasting of the leading axes.
Contraction matrix_product(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs);

Value contract(Builder& b, const Contraction& contraction);

/// Emits `matrix_product` at once. Unlike a contraction's, the result has the factors' type, which may be any integer.
Value matmul(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs);

/// The sums of an integer contraction as int64, even if they outgrow the int32 that it adds them up in.
Value contract_wide(Builder& b, const Contraction& contraction);

}  // namespace kiln
