// Averages of integer pixels, each with its own rounding.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// The mean of each window's 8-bit or 16-bit cells, padding aside, as int32 with ties away from zero.
Value rounded_average_pool(Builder& b, Value image, const WindowAttrs& window);

/// Bilinear resizing with coordinates in 1024ths of a pixel, exact sums, and ties away from zero.
Value resize_in_fixed_point(Builder& b, Value image, const ResizeAttrs& resize);

/// Bilinear resizing of unsigned pixels that weighs the four neighbours in float32, and rounds ties upward.
Value resize_in_float(Builder& b, Value image, const ResizeAttrs& resize);

}  // namespace kiln
