// Real factors as the integers that `rescale` takes.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// Stands for multiplier * 2^(shift - 31).
struct FixedPoint {
  int32_t multiplier = 0;
  int32_t shift = 0;
};

/// The multiplier lies in [2^30, 2^31), rounded half away from zero. A factor below 2^-32 becomes 0.
FixedPoint to_fixed_point(double factor);

/// Scales an int32 by one factor, or by one for each position of its last axis.
Value rescale(Builder& b, Value x, std::span<const FixedPoint> factors, Rounding rounding = Rounding::twice);
Value rescale(Builder& b, Value x, FixedPoint factor, Rounding rounding = Rounding::twice);

/// Scales an int64 to an int32. To keep the product within 64 bits, the multipliers are first rounded to 15.
Value rescale_wide(Builder& b, Value x, std::span<const FixedPoint> factors);

/// One value for each position of the last axis, or a scalar if they are all the same.
Value per_channel_constant(Builder& b, DType dtype, const std::vector<double>& values);

/// A float to the nearest whole number, with ties away from zero, as C's round does it.
Value round_half_away(Builder& b, Value x);
/// The same number in an integer type, saturated.
Value round_to(Builder& b, Value x, DType integer);

/// Adds `distance` to the magnitude of a float.
Value away_from_zero(Builder& b, Value x, double distance);

}  // namespace kiln
