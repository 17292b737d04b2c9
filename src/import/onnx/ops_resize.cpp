// Resize and Upsample, one axis at a time. Positions and weights are nodes too, and fold away where sizes are constant.
#include <algorithm>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/interpolation.h"
#include "import/common/resampling.h"
#include "import/onnx/families.h"
#include "import/onnx/resize_request.h"
#include "import/onnx/windows.h"

namespace kiln::onnx {
namespace {

/// A filter of up to this many taps reads the image once for each, and stores nothing in between.
constexpr int64_t kMostSeparateTaps = 8;

Value real(Builder& b, Dim dim) { return real_of(b, dim, DType::f64); }

/// Where each new position lies among the old ones, as float64.
Value source_positions(Builder& b, Mapping mapping, const ResizedAxis& axis) {
  const Value counted = b.cast(positions(b, axis.to), DType::f64);
  const auto unscaled = [&](Value x) { return b.apply(Op::div, {b.apply(Op::mul, {x, axis.per}), axis.gives}); };
  const Value centres = unscaled(b.apply(Op::add, counted, 0.5));
  const Value half_pixel = b.apply(Op::sub, centres, 0.5);
  const Value is_single = b.apply(Op::equal, real(b, axis.to), 1);
  const Value last = real(b, axis.from - 1);
  const Value corners = b.apply(Op::div, {b.apply(Op::mul, {counted, last}), real(b, max(axis.to - 1, 1))});
  switch (mapping) {
    case Mapping::half_pixel: return half_pixel;
    case Mapping::half_pixel_symmetric: {
      const Value uncovered = b.apply(Op::sub, {real(b, axis.from), unscaled(real(b, axis.to))});
      return b.apply(Op::add, {half_pixel, b.apply(Op::mul, uncovered, 0.5)});
    }
    case Mapping::pytorch_half_pixel: return b.apply(Op::select, {is_single, counted, half_pixel});
    case Mapping::align_corners: return corners;
    case Mapping::asymmetric: return unscaled(counted);
    case Mapping::tf_half_pixel_for_nn: return centres;
    case Mapping::tf_crop_and_resize: break;
  }
  const auto [start, end] = axis.crop.value();
  const Value spread = b.apply(Op::select, {is_single, b.apply(Op::mul, last, 0.5), corners});
  return b.apply(Op::add,
                 {b.apply(Op::mul, {spread, b.apply(Op::sub, {end, start})}), b.apply(Op::mul, {start, last})});
}

Value round_position(Builder& b, Nearest rule, Value place, const ResizedAxis& axis) {
  // A scale such as 0.6 is stored inexactly. At float32's precision, 3 / 0.6 is 5 all the same.
  place = b.cast(place, DType::f32);
  switch (rule) {
    case Nearest::round_prefer_floor: return b.apply(Op::ceil, {b.apply(Op::sub, place, 0.5)});
    case Nearest::round_prefer_ceil: return b.apply(Op::floor, {b.apply(Op::add, place, 0.5)});
    case Nearest::floor: return b.apply(Op::floor, {place});
    case Nearest::ceil: return b.apply(Op::ceil, {place});
    case Nearest::by_direction: break;
  }
  const Value shrinks = b.apply(Op::less, {axis.gives, axis.per});
  return b.apply(Op::select, {shrinks, b.apply(Op::ceil, {place}), b.apply(Op::floor, {place})});
}

/// `table`, whose first axis is the resized one, shaped to broadcast against `x`.
Value along(Builder& b, Value table, Value x, int64_t axis) {
  Shape shape = b.shape(table);
  shape.resize(b.rank(x) - axis, 1);
  return b.reshape(table, shape);
}

Value filter_axis(Builder& b, Value x, const ResizeRequest& request, const ResizedAxis& axis, Value place) {
  const bool is_cubic = request.filter == Filter::cubic;
  Dim reach = is_cubic ? 2 : 1;
  Value narrowing = real(b, 1);
  if (request.antialias) {
    narrowing = b.apply(Op::min, b.apply(Op::div, {axis.gives, axis.per}), 1);
    const Value widened_reach = b.apply(Op::ceil, {b.apply(Op::div, {real(b, reach), narrowing})});
    const Value is_needed = b.apply(Op::less, {real(b, 0), real(b, axis.to)});
    reach = to_dims(b, b.cast(b.apply(Op::select, {is_needed, widened_reach, real(b, 1)}), DType::i64))[0];
  }
  const Dim taps = reach * 2;
  place = b.reshape(place, {axis.to, 1});
  const Value first = b.apply(Op::sub, {b.apply(Op::floor, {place}), real(b, reach - 1)});
  const Value wanted = b.apply(Op::add, {first, b.cast(positions(b, taps), DType::f64)});
  const Value indices = nearest_inside(b, wanted, axis.from);
  const Value distance = b.apply(Op::mul, {b.apply(Op::abs, {b.apply(Op::sub, {wanted, place})}), narrowing});
  Value weights = is_cubic ? cubic_weight(b, distance, request.cubic_a)
                           : b.apply(Op::max, b.apply(Op::sub, {real(b, 1), distance}), 0);
  if (request.exclude_outside)
    weights = b.apply(Op::select, {b.apply(Op::equal, {b.cast(indices, DType::f64), wanted}), weights, real(b, 0)});
  if (request.exclude_outside || request.antialias) {
    const Value total = b.reduce(Op::reduce_sum, weights, {1});
    weights = b.apply(Op::select, {b.apply(Op::equal, total, 0), weights, b.apply(Op::div, {weights, total})});
  }
  weights = b.cast(weights, b.dtype(x));

  const auto weighted = [&](Value some_indices, Value their_weights) {
    const Value pixels = b.gather(x, some_indices, axis.index);
    return b.apply(Op::mul, {pixels, along(b, their_weights, pixels, axis.index)});
  };
  if (!taps.is_constant() || taps.constant() > kMostSeparateTaps) {
    const Value sums = b.reduce(Op::reduce_sum, weighted(indices, weights), {axis.index + 1});
    return b.reshape(sums, without_axes(b.shape(sums), {axis.index + 1}));
  }
  const auto term = [&](int64_t tap) {
    const auto column = [&](Value table) { return b.reshape(b.slice(table, 1, tap, 1), {axis.to}); };
    return weighted(column(indices), column(weights));
  };
  Value sum = term(0);
  for (int64_t tap = 1; tap < taps.constant(); ++tap) sum = b.apply(Op::add, {sum, term(tap)});
  return sum;
}

Value resize_axes(Builder& b, Value x, const ResizeRequest& request) {
  Value is_outside = b.scalar(DType::boolean, 0);
  // The last axis first, so that the larger steps of an enlargement read whole rows.
  for (auto axis = request.axes.rbegin(); axis != request.axes.rend(); ++axis) {
    const Value place = source_positions(b, request.mapping, *axis);
    x = request.filter == Filter::nearest
            ? b.gather(x, nearest_inside(b, round_position(b, request.nearest, place, *axis), axis->from), axis->index)
            : filter_axis(b, x, request, *axis, place);
    const Value rounded = along(b, b.cast(place, DType::f32), x, axis->index);
    const Value is_past = b.apply(Op::less, {real_of(b, axis->from - 1, DType::f32), rounded});
    is_outside = b.apply(Op::max, {is_outside, b.apply(Op::max, {b.apply(Op::less, rounded, 0), is_past})});
  }
  if (request.mapping != Mapping::tf_crop_and_resize) return x;
  return b.apply(Op::select, {is_outside, b.cast(b.scalar(DType::f64, request.outside), b.dtype(x)), x});
}

bool is_centred(const ResizeRequest& request, const ResizedAxis& axis) {
  return request.mapping == Mapping::half_pixel || request.mapping == Mapping::half_pixel_symmetric ||
         (request.mapping == Mapping::pytorch_half_pixel && (always_at_most(2, axis.to) || axis.factor));
}

/// An enlargement that only repeats each pixel is a broadcast.
std::optional<Value> repeat_pixels(Builder& b, Value x, const ResizeRequest& request) {
  const bool floors = request.nearest == Nearest::floor || request.nearest == Nearest::by_direction;
  const bool rounds = request.nearest == Nearest::round_prefer_floor || request.nearest == Nearest::round_prefer_ceil;
  const bool from_corner = request.mapping == Mapping::asymmetric || request.mapping == Mapping::tf_half_pixel_for_nn;
  Shape result = b.shape(x);
  Shape single = result;
  Shape repeated = result;
  for (auto axis = request.axes.rbegin(); axis != request.axes.rend(); ++axis) {
    if (!axis->factor || !(from_corner ? floors : rounds && is_centred(request, *axis))) return std::nullopt;
    single.insert(single.begin() + axis->index + 1, 1);
    repeated.insert(repeated.begin() + axis->index + 1, *axis->factor);
    result[axis->index] = axis->to;
  }
  return b.reshape(b.broadcast(b.reshape(x, single), repeated), result);
}

/// The IR's own operator, if it means the same.
std::optional<Value> resize_bilinear(Builder& b, Value x, const ResizeRequest& request) {
  if (b.rank(x) != 4 || b.dtype(x) != DType::f32 || request.filter != Filter::linear || request.antialias)
    return std::nullopt;
  ResizeAttrs resize{{b.shape(x)[1], b.shape(x)[2]}, Coordinates::half_pixel};
  if (request.mapping == Mapping::asymmetric) resize.coordinates = Coordinates::asymmetric;
  if (request.mapping == Mapping::align_corners) resize.coordinates = Coordinates::align_corners;
  for (const ResizedAxis& axis : request.axes) {
    if ((axis.index != 1 && axis.index != 2) || !axis.fills || axis.to == 0) return std::nullopt;
    if (resize.coordinates == Coordinates::half_pixel && !is_centred(request, axis)) return std::nullopt;
    resize.size[axis.index - 1] = axis.to;
  }
  return b.emit(Op::resize, {x}, resize);
}

Value resample(Builder& b, Value x, const ResizeRequest& request) {
  if (request.filter == Filter::nearest) {
    const std::optional<Value> repeated = repeat_pixels(b, x, request);
    return repeated ? *repeated : resize_axes(b, x, request);
  }
  return in_floats(b, x, [&](Value pixels) {
    const std::optional<Value> bilinear = resize_bilinear(b, pixels, request);
    return bilinear ? *bilinear : resize_axes(b, pixels, request);
  });
}

void resize(Operation& op) {
  ResizeRequest request = read_resize_request(op);
  if (request.axes.empty()) return op.give(op.input());
  if (request.axes.front().index < 2) return op.give(resample(op, op.input(), request));
  for (ResizedAxis& axis : request.axes) --axis.index;
  op.give(to_channels_first(op, resample(op, to_channels_last(op, op.input()), request)));
}

constexpr Lowering kLowerings[] = {{"Resize", 1, 4, resize, Takes::elements},
                                   {"Upsample", 1, 2, resize, Takes::elements}};

}  // namespace

Lowerings resize_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
