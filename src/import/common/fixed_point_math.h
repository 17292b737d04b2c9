// Elementary functions of int32 fixed-point numbers, with the bits that gemmlowp's algorithms give.
// "Qn" is a number with n integer bits and 31 - n fractional ones.
#pragma once

#include "import/common/fixed_point.h"

namespace kiln {

/// A FixedPoint that is computed at run time.
struct Factor {
  Value multiplier;
  Value shift;
};

/// Rounds twice. A shift below -31 gives 0.
Value rescale(Builder& b, Value x, Factor factor);

/// Rounds twice. The factor may be negative.
Value scale_by(Builder& b, Value x, double factor);

/// x / 2^bits, with ties away from zero.
Value rounding_shift_right(Builder& b, Value x, int bits);

/// e^x in Q0, for x <= 0 in Q5.
Value exp_of_negative(Builder& b, Value x);

/// The natural logarithm in Q5, for x >= 1 in Q12.
Value log_of_at_least_one(Builder& b, Value x);

/// 1 / x, for a positive x with `integer_bits` of them.
Factor reciprocal_factor(Builder& b, Value x, int integer_bits);

/// 1 / sqrt(x), for a whole x. Anything below 1 counts as 1.
Factor reciprocal_sqrt_factor(Builder& b, Value x);

}  // namespace kiln
