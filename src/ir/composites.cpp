#include "ir/composites.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln {
namespace {

Value number(Builder& b, Dim dim, DType dtype) {
  if (dim.is_constant()) return b.scalar(dtype, static_cast<double>(dim.constant()));
  return b.reshape(b.cast(b.emit(Op::extents, {}, ShapeAttrs{{dim}}), dtype), {});
}

Value subtract_max(Builder& b, Value x, const Ints& axes) {
  return b.apply(Op::sub, {x, b.reduce(Op::reduce_max, x, axes)});
}

Value softmax(Builder& b, Value x, const Ints& axes) {
  const Value powers = b.apply(Op::exp, {subtract_max(b, x, axes)});
  const Value scale = b.apply(Op::div, {b.scalar(b.dtype(x), 1), b.reduce(Op::reduce_sum, powers, axes)});
  return b.apply(Op::mul, {powers, scale});
}

Value log_softmax(Builder& b, Value x, const Ints& axes) {
  const Value shifted = subtract_max(b, x, axes);
  const Value total = b.reduce(Op::reduce_sum, b.apply(Op::exp, {shifted}), axes);
  return b.apply(Op::sub, {shifted, b.apply(Op::log, {total})});
}

Value mean(Builder& b, Value x, const Ints& axes) {
  Shape reduced(b.rank(x), 1);
  for (const int64_t axis : axes) reduced[axis] = b.shape(x)[axis];
  const Value sum = b.reduce(Op::reduce_sum, x, axes);
  return b.apply(Op::div, {sum, number(b, element_count(reduced), b.dtype(x))});
}

Value avg_pool(Builder& b, Value x, const WindowAttrs& window) {
  const Value sum = b.emit(Op::sum_pool, {x}, window);
  if (window.pad_before == Shape{0, 0} && window.pad_after == Shape{0, 0}) {
    return b.apply(Op::div, sum, static_cast<double>(product(window.size)));
  }
  const Value ones = b.filled(b.dtype(x), {1, b.shape(x)[1], b.shape(x)[2], 1}, 1);
  return b.apply(Op::div, {sum, b.emit(Op::sum_pool, {ones}, window)});
}

/// For each position of a resized axis: the two that it lies between, and how far past the first.
struct Samples {
  Value below;
  Value above;
  Value fraction;
};

Samples sample(Builder& b, const ResizeAttrs& resize, int64_t input_extent, int64_t output_extent, DType dtype) {
  const auto index = [&](double position) {
    return std::clamp<int64_t>(static_cast<int64_t>(position), 0, input_extent - 1);
  };
  Ints below;
  Ints above;
  std::vector<double> fractions;
  for (const float position : resize_coordinates(resize, input_extent, output_extent)) {
    below.push_back(index(std::floor(resize.sampling == Sampling::round_half_up ? position + 0.5 : position)));
    above.push_back(index(std::ceil(position)));
    fractions.push_back(position - std::floor(position));
  }
  return {b.constant(Tensor::of_integers(DType::i32, {output_extent}, below)),
          b.constant(Tensor::of_integers(DType::i32, {output_extent}, above)),
          b.constant(Tensor::of_reals(dtype, {output_extent}, fractions))};
}

/// The arithmetic of `resize_coordinates` and `sample`, left to the run.
Samples sample_at_run_time(Builder& b, const ResizeAttrs& resize, Dim input_extent, Dim output_extent, DType dtype) {
  const Dim inset = resize.coordinates == Coordinates::align_corners ? min(max(output_extent - 1, 0), 1) : 0;
  const Value scale =
      b.apply(Op::div, {number(b, input_extent - inset, DType::f32), number(b, output_extent - inset, DType::f32)});
  const double shift = resize.coordinates == Coordinates::half_pixel ? 0.5 : 0;
  const Value counts = b.emit(Op::cumulative_sum, {b.filled(DType::i32, {output_extent}, 1)}, AxisAttrs{0});
  const Value centres = b.apply(Op::add, b.cast(counts, DType::f32), shift - 1);
  const Value position = b.apply(Op::sub, b.apply(Op::mul, {centres, scale}), shift);
  Value below = b.apply(Op::floor, {position});
  const Value fraction = b.apply(Op::sub, {position, below});
  if (resize.sampling == Sampling::round_half_up)
    below = b.apply(Op::select, {b.apply(Op::less, fraction, 0.5), below, b.apply(Op::add, below, 1)});
  const auto index = [&](Value place) {
    return b.apply(Op::min, {b.apply(Op::max, b.cast(place, DType::i32), 0), number(b, input_extent - 1, DType::i32)});
  };
  return {index(below), index(b.apply(Op::ceil, {position})), b.cast(fraction, dtype)};
}

Value resize_axis(Builder& b, Value x, const ResizeAttrs& resize, int64_t axis) {
  const Dim from = b.shape(x)[axis];
  const Dim to = resize.size[axis - 1];
  if (from == to) return x;
  const DType dtype = resize.sampling == Sampling::linear ? b.dtype(x) : DType::f32;
  const Samples samples = is_static({from, to}) ? sample(b, resize, from.constant(), to.constant(), dtype)
                                                : sample_at_run_time(b, resize, from, to, dtype);
  const Value first = b.gather(x, samples.below, axis);
  if (resize.sampling != Sampling::linear) return first;
  Shape along_axis(4, 1);
  along_axis[axis] = to;
  const Value rise = b.apply(Op::sub, {b.gather(x, samples.above, axis), first});
  return b.apply(Op::add, {first, b.apply(Op::mul, {rise, b.reshape(samples.fraction, along_axis)})});
}

Value below_zero(Builder& b, Value x, Value replacement) {
  return b.apply(Op::select, {b.apply(Op::less, x, 0), replacement, x});
}

/// For x <= 0. By way of tanh(x / 2), nothing cancels near 0.
Value exp_minus_one(Builder& b, Value x) {
  const Value t = b.apply(Op::tanh, {b.apply(Op::mul, x, 0.5)});
  return b.apply(Op::div, {b.apply(Op::add, {t, t}), b.apply(Op::sub, {b.scalar(b.dtype(x), 1), t})});
}

Value gelu(Builder& b, Value x) {
  const Value curve = b.apply(Op::erf, {b.apply(Op::mul, x, 1 / std::numbers::sqrt2)});
  return b.apply(Op::mul, {b.apply(Op::mul, x, 0.5), b.apply(Op::add, curve, 1)});
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its digits where it is small.
Value gelu_tanh(Builder& b, Value x) {
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  const Value slope = b.apply(Op::add, b.apply(Op::mul, b.apply(Op::mul, {x, x}), 0.044715 * scale), scale);
  return b.apply(Op::mul, {x, b.apply(Op::sigmoid, {b.apply(Op::mul, {x, slope})})});
}

Value hard_swish(Builder& b, Value x) {
  return b.apply(Op::mul, {x, b.clamp(b.apply(Op::add, b.apply(Op::mul, x, 1.0 / 6), 0.5), 0, 1)});
}

}  // namespace

std::vector<float> resize_coordinates(const ResizeAttrs& resize, int64_t input_extent, int64_t output_extent) {
  // In float, as the frameworks have it: near a tie, a wider type would pick another pixel.
  const bool corners = resize.coordinates == Coordinates::align_corners && output_extent > 1;
  const int64_t inset = corners ? 1 : 0;
  const float scale = static_cast<float>(input_extent - inset) / static_cast<float>(output_extent - inset);
  const float shift = resize.coordinates == Coordinates::half_pixel ? 0.5F : 0.0F;
  std::vector<float> positions(output_extent);
  for (int64_t i = 0; i < output_extent; ++i) positions[i] = (static_cast<float>(i) + shift) * scale - shift;
  return positions;
}

Value decompose(Builder& builder, Op op, const Values& inputs, const Attributes& attributes) {
  Builder& b = builder;
  const Value x = inputs[0];
  switch (op) {
    case Op::softmax: return softmax(b, x, std::get<AxesAttrs>(attributes).axes);
    case Op::log_softmax: return log_softmax(b, x, std::get<AxesAttrs>(attributes).axes);
    case Op::mean: return mean(b, x, std::get<AxesAttrs>(attributes).axes);
    case Op::avg_pool: return avg_pool(b, x, std::get<WindowAttrs>(attributes));
    case Op::resize: {
      // Width first, so that the larger second step of an enlargement reads whole rows.
      const auto& resize = std::get<ResizeAttrs>(attributes);
      return resize_axis(b, resize_axis(b, x, resize, 2), resize, 1);
    }
    case Op::prelu: return below_zero(b, x, b.apply(Op::mul, inputs));
    case Op::elu: return below_zero(b, x, exp_minus_one(b, x));
    case Op::gelu: return gelu(b, x);
    case Op::gelu_tanh: return gelu_tanh(b, x);
    case Op::hard_swish: return hard_swish(b, x);
    default: internal_error("not a composite");
  }
}

}  // namespace kiln
