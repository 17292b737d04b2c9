// Reading images at positions that are computed, and need not be whole.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// A whole number, held as a float, as an int32 index into an axis of that extent.
Value nearest_inside(Builder& b, Value place, Dim extent);

/// One of the pixels, along one axis, that a point is mixed from.
struct Tap {
  Value place;  ///< A whole number, held as a float.
  std::optional<Value> weight{};
};
using Taps = std::vector<Tap>;

Taps linear_taps(Builder& b, Value position);
/// Keys' cubic, with his parameter `a`.
Taps cubic_taps(Builder& b, Value position, double a);

/// What a tap beyond the image reads.
enum class Beyond : uint8_t { zero, edge };

/// Samples `images`, which are [batch, axes..., channels], with one list of taps for each of the axes. The taps and the
/// int32 `image_numbers` broadcast to the points' shape, to which the result adds the channels. `combiner` folds the
/// weighted pixels.
Value sample_points(Builder& b, Value images, Value image_numbers, const std::vector<Taps>& taps, Beyond beyond,
                    Op combiner = Op::add);

}  // namespace kiln
