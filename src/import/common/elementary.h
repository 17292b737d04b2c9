// Elementary functions of floats that the IR lacks, in forms that lose no accuracy near 0 and do not overflow early.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// log(1 + x)
Value log_one_plus(Builder& b, Value x);
/// exp(x) - 1
Value exp_minus_one(Builder& b, Value x);
/// log(1 + exp(x))
Value softplus(Builder& b, Value x);
/// log(exp(x) + exp(y))
Value log_of_sum_of_exps(Builder& b, Value x, Value y);
/// x / (1 + |x|)
Value softsign(Builder& b, Value x);
/// 1 - erf(x)
Value complementary_erf(Builder& b, Value x);

Value tangent(Builder& b, Value x);
Value arc_sine(Builder& b, Value x);
Value arc_cosine(Builder& b, Value x);

Value hyperbolic_sine(Builder& b, Value x);
Value hyperbolic_cosine(Builder& b, Value x);
Value area_sine(Builder& b, Value x);
Value area_cosine(Builder& b, Value x);
Value area_tangent(Builder& b, Value x);

}  // namespace kiln
