#include "import/tflite/hybrid.h"

#include <limits>

#include "import/tflite/quantization.h"
#include "support/text.h"

// An input that is all zeros needs no case of its own: its steps come out as NaN, which casts to 0.

namespace kiln::tflite {
namespace {

constexpr double kLowestStep = -128;
constexpr double kHighestStep = 127;

Value number_over(Builder& b, double number, Value x) { return b.apply(Op::div, {b.scalar(b.dtype(x), number), x}); }

HybridInput quantize_symmetric(Builder& b, Value x, const Ints& axes) {
  const Value range = b.reduce(Op::reduce_max, b.apply(Op::abs, {x}), axes);
  const Value scaled = b.apply(Op::mul, {x, number_over(b, kHighestStep, range)});
  // In float32, a division by a constant would become a multiplication, which rounds differently.
  const Value scale = b.apply(Op::div, b.cast(range, DType::f64), kHighestStep);
  return {round_to(b, b.clamp(scaled, -kHighestStep, kHighestStep), DType::i8), b.cast(scale, DType::f32)};
}

/// Each end of the range implies a zero point, and the end that is fewer steps from zero has the smaller error.
Value choose_zero_point(Builder& b, Value lowest, Value highest, Value scale) {
  const auto implied = [&](Value end, double step) {
    const Value steps = b.apply(Op::div, {b.cast(end, DType::f64), scale});
    const Value zero_point = b.apply(Op::sub, {b.scalar(DType::f64, step), steps});
    return std::pair{zero_point, b.apply(Op::add, b.apply(Op::abs, {steps}), std::abs(step))};
  };
  const auto [by_lowest, lowest_error] = implied(lowest, kLowestStep);
  const auto [by_highest, highest_error] = implied(highest, kHighestStep);
  const Value chosen = b.apply(Op::select, {b.apply(Op::less, {lowest_error, highest_error}), by_lowest, by_highest});
  return round_to(b, b.clamp(chosen, kLowestStep, kHighestStep), DType::i32);
}

HybridInput quantize_asymmetric(Builder& b, Value x, const Ints& axes) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value lowest = b.clamp(b.reduce(Op::reduce_min, x, axes), -kInfinity, 0);
  const Value highest = b.clamp(b.reduce(Op::reduce_max, x, axes), 0, kInfinity);
  const Value range = b.cast(b.apply(Op::sub, {highest, lowest}), DType::f64);
  const Value exact_scale = b.apply(Op::div, range, kHighestStep - kLowestStep);
  const Value zero_point = choose_zero_point(b, lowest, highest, exact_scale);
  const Value scale = b.cast(exact_scale, DType::f32);

  // LiteRT's builds for x86 and Arm round before they add the zero point; its portable code does so after.
  const Value steps = round_to(b, b.apply(Op::mul, {x, number_over(b, 1, scale)}), DType::i32);
  const auto centred = [&](double step) { return b.apply(Op::sub, {b.scalar(DType::i32, step), zero_point}); };
  const Value clamped = b.apply(Op::min, {b.apply(Op::max, {steps, centred(kLowestStep)}), centred(kHighestStep)});
  return {b.cast(clamped, DType::i16), scale};
}

}  // namespace

HybridInput quantize_hybrid_input(Builder& b, Value x, bool asymmetric, int64_t shared_axes) {
  require(b.dtype(x) == DType::f32 && b.rank(x) >= shared_axes, "its input cannot be {}", to_string(b.type(x)));
  Ints axes = iota(b.rank(x));
  axes.erase(axes.begin(), axes.end() - shared_axes);
  return asymmetric ? quantize_asymmetric(b, x, axes) : quantize_symmetric(b, x, axes);
}

HybridWeights hybrid_weights(Builder& b, Value value, const TensorInfo& tensor, int64_t channel_axis) {
  if (size_of(b.dtype(value)) != 1 || !tensor.is_quantized()) {
    unsupported(
        "with a float input, tensor {} must be float32 or quantised to 8 bits or fewer; quantise the model again",
        quote(tensor.name));
  }
  require_symmetric(tensor);
  const std::vector<float> scales = channel_scales(tensor, channel_axis);
  // Early converters labelled these signed bytes uint8.
  const Value steps = b.dtype(value) == DType::i8 ? value : b.emit(Op::bitcast, {value}, CastAttrs{DType::i8});
  return {steps, per_channel_constant(b, DType::f32, {scales.begin(), scales.end()})};
}

Value dequantize_sums(Builder& b, Value sums, const HybridInput& input, const HybridWeights& weights) {
  return b.apply(Op::mul, {b.cast(sums, DType::f32), b.apply(Op::mul, {input.scale, weights.scales})});
}

Value hybrid_matmul(Builder& b, const HybridInput& input, const HybridWeights& weights) {
  return dequantize_sums(b, contract(b, matrix_product(b, input.steps, weights.steps, false, true)), input, weights);
}

}  // namespace kiln::tflite
