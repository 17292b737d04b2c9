#include "import/common/volumes.h"

#include <algorithm>

#include "import/common/geometry.h"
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
  int64_t positions = 0;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  Slide(int64_t extent, int64_t size, int64_t step, int64_t spacing, bool pads_same)
      : taps(size), stride(step), dilation(spacing) {
    require(std::min({taps, stride, dilation}) > 0, "its window's size, strides and dilations must be positive");
    const int64_t span = checked_add(checked_mul(taps - 1, dilation), 1);
    require(extent >= (pads_same ? 1 : span), "a window of {} does not fit in an axis of {}", span, extent);
    positions = pads_same ? ceil_div(extent, stride) : (extent - span) / stride + 1;
    const int64_t padding = std::max<int64_t>(checked_add((positions - 1) * stride, span) - extent, 0);
    pad_before = padding / 2;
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
    return b.slice(x, axis, tap * dilation, positions, positions > 1 ? stride : 1);
  }
};

/// Along the depth, the height and the width of a volume with that `size`.
std::array<Slide, 3> slides(const Ints& size, const Ints& filter, const VolumeWindow& window) {
  if (std::max(window.strides[0], window.dilations[0]) > kLongestDepthStep) {
    unsupported("its stride or dilation along the depth is over {}; slice the volume instead", kLongestDepthStep);
  }
  const auto along = [&](int axis) {
    return Slide(size[axis], filter[axis + 1], window.strides[axis], window.dilations[axis], window.pads_same);
  };
  return {along(0), along(1), along(2)};
}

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

Value as_volume(Builder& b, Value images, int64_t batch, int64_t depth) {
  const Shape s = b.shape(images);
  return b.reshape(images, {batch, depth, s[1], s[2], s[3]});
}

/// Pads one axis with zeros; a negative amount cuts it instead.
Value pad_axis(Builder& b, Value x, int64_t axis, int64_t before, int64_t after) {
  const Dim extent = b.shape(x)[axis] + before + after;
  PadAttrs zeros{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
  zeros.before[axis] = std::max<int64_t>(before, 0);
  zeros.after[axis] = std::max<int64_t>(after, 0);
  return b.slice(b.emit(Op::pad, {x}, zeros), axis, std::max<int64_t>(-before, 0), extent);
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
  const Ints input = b.type(volume).extents();
  const std::array along = slides({input[1], input[2], input[3]}, b.type(filter).extents(), window);
  const Slide& depth = along[0];
  const Value padded = pad_axis(b, volume, 1, depth.pad_before, depth.pad_after);
  const Value sums = depth.fold(b, Op::add, [&](int64_t tap) {
    const Value images = as_images(b, depth.view(b, padded, 1, tap));
    return b.emit(Op::conv, {images, filter_plane(b, filter, tap)}, plane_window(along[1], along[2]));
  });
  return as_volume(b, sums, input[0], depth.positions);
}

Value convolve_volume_transposed(Builder& b, Value volume, Value filter, const VolumeWindow& window, const Ints& size) {
  const Ints input = b.type(volume).extents();
  std::array along = slides(size, b.type(filter).extents(), window);
  for (int axis = 0; axis < 3; ++axis) {
    Slide& slide = along[axis];
    require(slide.positions == input[axis + 1], "an output of {} cannot come from the input {}", to_string(size),
            to_string(input));
    const int64_t full = (slide.positions - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1;
    slide.pad_after = full - slide.pad_before - size[axis];
  }
  const Slide& depth = along[0];
  const Value images = as_images(b, volume);
  return depth.fold(b, Op::add, [&](int64_t tap) {
    const Value planes =
        b.emit(Op::conv_transpose, {images, filter_plane(b, filter, tap)}, plane_window(along[1], along[2]));
    const Value spread = spread_planes(b, as_volume(b, planes, input[0], input[1]), depth.stride);
    const int64_t first = tap * depth.dilation - depth.pad_before;
    return pad_axis(b, spread, 1, first, size[0] - first - input[1] * depth.stride);
  });
}

Value fold_windows(Builder& b, Op combiner, Value x, const Ints& size, const Ints& strides, const Ints& dilations) {
  const auto rank = static_cast<size_t>(b.rank(x));
  require(size.size() == rank && strides.size() == rank && dilations.size() == rank,
          "its window's size, strides and dilations must each have {} entries", rank);
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const Slide slide(b.shape(x)[axis].constant(), size[axis], strides[axis], dilations[axis], false);
    x = slide.fold(b, combiner, [&](int64_t tap) { return slide.view(b, x, axis, tap); });
  }
  return x;
}

}  // namespace kiln
