#include "import/common/volumes.h"

#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/padding.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Each tap becomes nodes of its own.
constexpr int64_t kMostTaps = 256;
/// The planes of zeros that a stride or a dilation along the depth implies are stored.
constexpr int64_t kLongestDepthStep = 256;

/// A window's way along one axis.
struct Slide {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  Dim positions = 0;
  Dim pad_before = 0;
  Dim pad_after = 0;

  Slide(Builder& b, Dim extent, int64_t size, int64_t step, int64_t spacing, bool pads_same)
      : taps(size), stride(step), dilation(spacing) {
    require(std::min({taps, stride, dilation}) > 0, "its window's size, strides and dilations must be positive");
    const int64_t span = checked_add(checked_mul(taps - 1, dilation), 1);
    require_not_negative(b, {extent - (pads_same ? 1 : span)},
                         fmt::format("a window of {} does not fit in an axis of {}", span, extent.to_string()));
    positions = pads_same ? ceil_div(extent, stride) : floor_div(extent - span, stride) + 1;
    if (!pads_same) return;
    const Dim needed = (positions - 1) * stride + span - extent;
    const Dim padding = span < stride ? max(needed, 0) : needed;
    pad_before = floor_div(padding, 2);
    pad_after = padding - pad_before;
  }

  /// Combines `term(tap)` over all taps.
  Value fold(Builder& b, Op combiner, const auto& term) const {
    if (taps > kMostTaps)
      unsupported("its window of {} is longer than {}; split it into shorter ones", taps, kMostTaps);
    Value result = term(0);
    for (int64_t tap = 1; tap < taps; ++tap) result = b.apply(combiner, {result, term(tap)});
    return result;
  }

  /// What one tap sees of an axis that is already padded.
  Value view(Builder& b, Value x, int64_t axis, int64_t tap) const {
    return b.slice(x, axis, tap * dilation, positions, positions != 1 ? stride : 1);
  }
};

/// Along the depth, the height and the width of a volume with that `size`.
std::array<Slide, 3> slides(Builder& b, const Shape& size, const Ints& taps, const VolumeWindow& window) {
  if (std::max(window.strides[0], window.dilations[0]) > kLongestDepthStep) {
    unsupported("its stride or dilation along the depth is over {}; slice the volume instead", kLongestDepthStep);
  }
  const auto along = [&](int axis) {
    return Slide(b, size[axis], taps[axis], window.strides[axis], window.dilations[axis], window.pads_same);
  };
  return {along(0), along(1), along(2)};
}

/// Of a volume or a filter.
Shape spatial_size(const Builder& b, Value x) { return {b.shape(x).begin() + 1, b.shape(x).end() - 1}; }

WindowAttrs plane_window(const Slide& rows, const Slide& columns) {
  return {{rows.taps, columns.taps},
          {rows.stride, columns.stride},
          {rows.dilation, columns.dilation},
          {rows.pad_before, columns.pad_before},
          {rows.pad_after, columns.pad_after}};
}

Value filter_plane(Builder& b, Value filter, int64_t tap) {
  return b.reshape(b.slice(filter, 1, tap, 1), without_axes(b.shape(filter), {1}));
}

Value as_images(Builder& b, Value volume) {
  const Shape s = b.shape(volume);
  return b.reshape(volume, {s[0] * s[1], s[2], s[3], s[4]});
}

Value as_volume(Builder& b, Value images, Dim batch, Dim depth) {
  const Shape s = b.shape(images);
  return b.reshape(images, {batch, depth, s[1], s[2], s[3]});
}

/// Follows each plane of a volume with `stride` - 1 planes of zeros.
Value spread_planes(Builder& b, Value volume, int64_t stride) {
  Shape shape = b.shape(volume);
  const Value spread = pad_axis(b, b.reshape(volume, with_unit_axis(shape, 2)), 2, 0, stride - 1);
  shape[1] = shape[1] * stride;
  return b.reshape(spread, shape);
}

}  // namespace

Value convolve_volume(Builder& b, Value volume, Value filter, const VolumeWindow& window) {
  const std::array along = slides(b, spatial_size(b, volume), to_extents(spatial_size(b, filter)), window);
  const Slide& depth = along[0];
  WindowAttrs plane = plane_window(along[1], along[2]);
  plane.groups = window.groups;
  const Value padded = pad_axis(b, volume, 1, depth.pad_before, depth.pad_after);
  const Value sums = depth.fold(b, Op::add, [&](int64_t tap) {
    return b.emit(Op::conv, {as_images(b, depth.view(b, padded, 1, tap)), filter_plane(b, filter, tap)}, plane);
  });
  return as_volume(b, sums, b.shape(volume)[0], depth.positions);
}

Value convolve_volume_transposed(Builder& b, Value volume, Value filter, const VolumeWindow& window,
                                 const Shape& size) {
  const Shape input = b.shape(volume);
  std::array along = slides(b, size, to_extents(spatial_size(b, filter)), window);
  for (int axis = 0; axis < 3; ++axis) {
    Slide& slide = along[axis];
    const Dim excess = slide.positions - input[axis + 1];
    require_not_negative(
        b, {excess, 0 - excess},
        fmt::format("an output of {} cannot come from the input {}", to_string(size), to_string(input)));
    const Dim full = (input[axis + 1] - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1;
    slide.pad_after = full - slide.pad_before - size[axis];
  }
  const Slide& depth = along[0];
  const Value images = as_images(b, volume);
  return depth.fold(b, Op::add, [&](int64_t tap) {
    const Value planes =
        b.emit(Op::conv_transpose, {images, filter_plane(b, filter, tap)}, plane_window(along[1], along[2]));
    const Value spread = spread_planes(b, as_volume(b, planes, input[0], input[1]), depth.stride);
    const Dim first = tap * depth.dilation - depth.pad_before;
    return pad_axis(b, spread, 1, first, size[0] - first - input[1] * depth.stride);
  });
}

Value pool_volume(Builder& b, Op pool, Value volume, const Ints& size, const VolumeWindow& window) {
  const Shape input = b.shape(volume);
  const std::array along = slides(b, spatial_size(b, volume), size, window);
  const Value planes = b.emit(pool, {as_images(b, volume)}, plane_window(along[1], along[2]));
  // Each pooled plane then becomes one row of an image.
  const Shape s = b.shape(planes);
  const Value rows = b.reshape(planes, {input[0], input[1], s[1] * s[2], s[3]});
  const Value pooled = b.emit(pool, {rows}, plane_window(along[0], Slide(b, 1, 1, 1, 1, false)));
  return b.reshape(pooled, {input[0], b.shape(pooled)[1], s[1], s[2], s[3]});
}

Value fold_windows(Builder& b, Op combiner, Value x, const Ints& size, const Ints& strides, const Ints& dilations) {
  const auto rank = static_cast<size_t>(b.rank(x));
  require(size.size() == rank && strides.size() == rank && dilations.size() == rank,
          "its window's size, strides and dilations must each have {} entries", rank);
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const Slide slide(b, b.shape(x)[axis], size[axis], strides[axis], dilations[axis], false);
    x = slide.fold(b, combiner, [&](int64_t tap) { return slide.view(b, x, axis, tap); });
  }
  return x;
}

}  // namespace kiln
