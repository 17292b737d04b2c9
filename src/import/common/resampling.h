// Ways to sample float32 images, [batch, height, width, channels], that the IR's `resize` does not have.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace kiln {

/// Keys' cubic at a distance of 0 or more, with his parameter `a`.
Value cubic_weight(Builder& b, Value distance, double a);

/// TensorFlow's bicubic resizing, which knows a position to 1/1024 of a pixel. With half-pixel coordinates, `a` is -0.5
/// and pixels outside the image do not count; otherwise it is -0.75 and the edge repeats.
Value resize_bicubic(Builder& b, Value image, const Shape& size, Coordinates coordinates);

/// Each result is the mean of the area that it covers.
Value resize_area(Builder& b, Value image, const Shape& size, Coordinates coordinates);

/// Mixes the pixels along the height, which is axis 1, or the width. `weights` is [new extent, old extent].
Value mix_pixels(Builder& b, Value image, int64_t axis, Value weights);

/// Samples a grid of `size` in each box, whose corners (top, left, bottom, right) are fractions of its image.
/// A point outside the image gives `outside`.
Value crop_and_resize(Builder& b, Value images, Value boxes, Value image_numbers, const Shape& size, Sampling sampling,
                      double outside);

}  // namespace kiln
