#include "import/common/volumes.h"

#include <algorithm>
#include <utility>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/padding.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Each tap becomes nodes of its own.
constexpr int64_t kMostTaps = 256;
/// The planes of zeros that a stride or a dilation along the depth implies are stored.
constexpr int64_t kLongestDepthStep = 256;

/// Combines `term(tap)` over all taps.
Value fold_taps(Builder& b, Op combiner, int64_t taps, const auto& term) {
  if (taps > kMostTaps) unsupported("its window of {} is longer than {}; split it into shorter ones", taps, kMostTaps);
  Value result = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) result = b.apply(combiner, {result, term(tap)});
  return result;
}

int64_t checked_span(int64_t taps, int64_t stride, int64_t dilation) {
  require(std::min({taps, stride, dilation}) > 0, "its window's size, strides and dilations must be positive");
  return checked_add(checked_mul(taps - 1, dilation), 1);
}

/// How many windows fit in an axis that is already padded.
Dim count_windows(Builder& b, Dim extent, int64_t span, int64_t stride) {
  require_not_negative(b, {extent - span},
                       fmt::format("a window of {} does not fit in an axis of {}", span, extent.to_string()));
  return floor_div(extent - span, stride) + 1;
}

void check_depth_step(const Ints& strides, const Ints& dilations) {
  if (std::max(strides[0], dilations[0]) > kLongestDepthStep)
    unsupported("its stride or dilation along the depth is over {}; slice the volume instead", kLongestDepthStep);
}

/// Of a volume or a filter.
Shape spatial_size(const Builder& b, Value x) { return {b.shape(x).begin() + 1, b.shape(x).end() - 1}; }

/// With the padding spelled out, for a volume of that `size`.
WindowAttrs spell_out(Builder& b, const VolumeWindow& window, const Ints& taps, const Shape& size) {
  check_depth_step(window.strides, window.dilations);
  WindowAttrs result{taps, window.strides, window.dilations, Shape(3, 0), Shape(3, 0), window.groups};
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t span = checked_span(taps[axis], window.strides[axis], window.dilations[axis]);
    const Dim padding = window.pads_same ? same_padding(size[axis], span, window.strides[axis]) : 0;
    count_windows(b, size[axis] + padding, span, window.strides[axis]);
    result.pad_before[axis] = floor_div(padding, 2);
    result.pad_after[axis] = padding - result.pad_before[axis];
  }
  return result;
}

/// Applies `change(list, neutral entry)` to each of the window's lists.
WindowAttrs edited(WindowAttrs window, const auto& change) {
  for (Ints* list : {&window.size, &window.strides, &window.dilations}) change(*list, 1);
  for (Shape* list : {&window.pad_before, &window.pad_after}) change(*list, 0);
  return window;
}

WindowAttrs without_depth(const WindowAttrs& window) {
  return edited(window, [](auto& list, int64_t /*neutral*/) { list.erase(list.begin()); });
}

/// A window along one axis runs along the width of an image that is one row high.
WindowAttrs along_row(const WindowAttrs& window) {
  return edited(window, [](auto& list, int64_t neutral) { list = {neutral, list[0]}; });
}

Value as_row(Builder& b, Value x) { return b.reshape(x, with_unit_axis(b.shape(x), 1)); }
Value from_row(Builder& b, Value x) { return b.reshape(x, without_axes(b.shape(x), {1})); }

Value filter_plane(Builder& b, Value filter, int64_t tap) { return from_row(b, b.slice(filter, 1, tap, 1)); }

/// Joins the depth to the batch.
Value as_planes(Builder& b, Value volume) {
  Shape shape = without_axes(b.shape(volume), {1});
  shape[0] = shape[0] * b.shape(volume)[1];
  return b.reshape(volume, shape);
}

Value as_volume(Builder& b, Value planes, Dim batch, Dim depth) {
  Shape shape = b.shape(planes);
  shape[0] = depth;
  shape.insert(shape.begin(), batch);
  return b.reshape(planes, shape);
}

/// Follows each position of an axis with `stride` - 1 of `filler`.
Value spread(Builder& b, Value x, int64_t axis, int64_t stride, double filler = 0) {
  if (stride == 1) return x;
  Shape shape = b.shape(x);
  x = pad_axis(b, b.reshape(x, with_unit_axis(shape, axis + 1)), axis + 1, 0, stride - 1, filler);
  shape[axis] = shape[axis] * stride;
  return b.reshape(x, shape);
}

/// The IR's transposed convolution has no groups. This is an ordinary one of the spread image by the mirrored filter.
Value convolve_groups_transposed(Builder& b, Value image, Value filter, WindowAttrs window) {
  const auto zero = static_cast<double>(window.input_zero_point);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t stride = std::exchange(window.strides[axis], 1);
    const Dim before = window_span(window, axis) - 1 - window.pad_before[axis];
    const Dim after = window_span(window, axis) - stride - window.pad_after[axis];
    image = pad_axis(b, spread(b, image, axis + 1, stride, zero), axis + 1, min(before, 0), min(after, 0));
    window.pad_before[axis] = max(before, 0);
    window.pad_after[axis] = max(after, 0);
    filter = b.slice(filter, axis + 1, window.size[axis] - 1, window.size[axis], -1);
  }
  return b.emit(Op::conv, {image, filter}, window);
}

}  // namespace

Value convolve(Builder& b, Value x, Value filter, const WindowAttrs& window) {
  if (window.size.size() == 2) return b.emit(Op::conv, {x, filter}, window);
  if (window.size.size() == 1) return from_row(b, convolve(b, as_row(b, x), as_row(b, filter), along_row(window)));
  check_depth_step(window.strides, window.dilations);
  x = pad_axis(b, x, 1, window.pad_before[0], window.pad_after[0], static_cast<double>(window.input_zero_point));
  const Dim depth = count_windows(b, b.shape(x)[1], window_span(window, 0), window.strides[0]);
  const Value sums = fold_taps(b, Op::add, window.size[0], [&](int64_t tap) {
    const Value planes = as_planes(b, b.slice(x, 1, tap * window.dilations[0], depth, window.strides[0]));
    return convolve(b, planes, filter_plane(b, filter, tap), without_depth(window));
  });
  return as_volume(b, sums, b.shape(x)[0], depth);
}

Value convolve_transposed(Builder& b, Value x, Value filter, const WindowAttrs& window) {
  if (window.size.size() == 2) {
    if (window.groups > 1) return convolve_groups_transposed(b, x, filter, window);
    return b.emit(Op::conv_transpose, {x, filter}, window);
  }
  if (window.size.size() == 1)
    return from_row(b, convolve_transposed(b, as_row(b, x), as_row(b, filter), along_row(window)));
  check_depth_step(window.strides, window.dilations);
  const Shape input = b.shape(x);
  const int64_t stride = window.strides[0];
  const Value planes = as_planes(b, x);
  return fold_taps(b, Op::add, window.size[0], [&](int64_t tap) {
    const Value sums = convolve_transposed(b, planes, filter_plane(b, filter, tap), without_depth(window));
    const int64_t offset = tap * window.dilations[0];
    return pad_axis(b, spread(b, as_volume(b, sums, input[0], input[1]), 1, stride), 1, offset - window.pad_before[0],
                    window_span(window, 0) - offset - stride - window.pad_after[0]);
  });
}

Value pool(Builder& b, Op kind, Value x, const WindowAttrs& window) {
  if (window.size.size() == 2) return b.emit(kind, {x}, window);
  if (window.size.size() == 1) return from_row(b, pool(b, kind, as_row(b, x), along_row(window)));
  const Shape input = b.shape(x);
  const Value planes = pool(b, kind, as_planes(b, x), without_depth(window));
  // Each pooled plane then becomes one row of an image.
  const Value rows = b.reshape(planes, {input[0], input[1], element_count(spatial_size(b, planes)), input.back()});
  const Value pooled =
      b.emit(kind, {rows}, edited(window, [](auto& list, int64_t neutral) { list = {list[0], neutral}; }));
  Shape shape = b.shape(planes);
  shape[0] = b.shape(pooled)[1];
  shape.insert(shape.begin(), input[0]);
  return b.reshape(pooled, shape);
}

Value convolve_volume(Builder& b, Value volume, Value filter, const VolumeWindow& window) {
  return convolve(b, volume, filter,
                  spell_out(b, window, to_extents(spatial_size(b, filter)), spatial_size(b, volume)));
}

Value convolve_volume_transposed(Builder& b, Value volume, Value filter, const VolumeWindow& window,
                                 const Shape& size) {
  const Shape input = b.shape(volume);
  WindowAttrs padded = spell_out(b, window, to_extents(spatial_size(b, filter)), size);
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t span = window_span(padded, axis);
    const int64_t stride = padded.strides[axis];
    const Dim positions = window.pads_same ? ceil_div(size[axis], stride) : floor_div(size[axis] - span, stride) + 1;
    require_equal(b, {positions}, {input[axis + 1]},
                  fmt::format("an output of {} cannot come from the input {}", to_string(size), to_string(input)));
    padded.pad_after[axis] = (input[axis + 1] - 1) * stride + span - padded.pad_before[axis] - size[axis];
  }
  return convolve_transposed(b, volume, filter, padded);
}

Value pool_volume(Builder& b, Op kind, Value volume, const Ints& size, const VolumeWindow& window) {
  return pool(b, kind, volume, spell_out(b, window, size, spatial_size(b, volume)));
}

Value fold_windows(Builder& b, Op combiner, Value x, const Ints& size, const Ints& strides, const Ints& dilations) {
  const auto rank = static_cast<size_t>(b.rank(x));
  require(size.size() == rank && strides.size() == rank && dilations.size() == rank,
          "its window's size, strides and dilations must each have {} entries", rank);
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const int64_t span = checked_span(size[axis], strides[axis], dilations[axis]);
    const Dim count = count_windows(b, b.shape(x)[axis], span, strides[axis]);
    x = fold_taps(b, combiner, size[axis], [&](int64_t tap) {
      return b.slice(x, axis, tap * dilations[axis], count, count != 1 ? strides[axis] : 1);
    });
  }
  return x;
}

}  // namespace kiln
