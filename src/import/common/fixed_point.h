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

/// A float to the nearest whole number, with ties away from zero, as C's round does it.
Value round_half_away(Builder& b, Value x);

}  // namespace kiln
