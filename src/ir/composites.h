#pragma once

#include "ir/builder.h"

namespace kiln {

/// Emits the primitives that define a composite operator, and returns their result.
Value decompose(Builder& builder, Op op, const Values& inputs, const Attributes& attributes);

/// The input coordinate that each output position samples along one axis, before any rounding or clamping.
std::vector<float> resize_coordinates(const ResizeAttrs& resize, int64_t input_extent, int64_t output_extent);

}  // namespace kiln
