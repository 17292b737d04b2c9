// The few instructions that generic arithmetic would not reliably turn into. Each works on any target:
// one that lacks the instruction gets its meaning spelled out.
#pragma once

#include "codegen/emitter.h"

namespace kiln::codegen {

/// Adds float `inputs` times `weights`, lane by lane.
Val add_float_products(Val sums, Val inputs, Val weights);

/// Adds `weights` times one of the steps whose inputs, of `input_type`, fill a lane of `steps` each.
Val add_lane_products(Val sums, Val steps, int step, DType input_type, Val weights);

/// `inputs` are eight int8 of each of two pixels, and `weights` of two channels. Adds the four sums of products, those
/// of the first pixel first.
Val add_matrix_products(Val sums, Val inputs, Val weights);

/// Adds to each int32 lane of `sums` the products of its group of neighbouring lanes of `inputs` and `weights`:
/// one or two int16 of each, or four bytes.
Val add_dot_products(Val sums, Val inputs, Val weights);

/// Adds int16 `inputs` times int32 `weights`, which must fit in int16, lane by lane.
Val add_narrow_products(Val sums, Val inputs, Val weights);

/// Rounds float32 to int32, with ties to even. Unless it is known to fit, it saturates and NaN becomes 0.
Val nearest_int32(Val x, bool fits);

/// int32 `x` plus `addend`, which is from -255 to 255, saturated to int8 or uint8.
Val saturate_to_bytes(Val x, int64_t addend, DType to);

/// What is known of a rescale's operands, which saves instructions.
struct RescaleFacts {
  int64_t highest_shift;
  bool negatives_are_dropped;  ///< A result below zero may be any number that is not above zero.
};

/// The IR's `rescale`.
Val rescale(Rounding rounding, Val x, Val multiplier, Val shift, RescaleFacts facts);

}  // namespace kiln::codegen
