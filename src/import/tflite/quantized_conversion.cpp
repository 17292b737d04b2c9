#include "import/tflite/quantized_conversion.h"

#include <algorithm>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/fixed_point_math.h"
#include "import/common/tables.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// A tensor's scales and zero points as float32 constants that broadcast against it.
struct Parameters {
  Value scales;
  Value zero_points;
};

Parameters parameters_of(Builder& b, const TensorInfo& tensor) {
  const Quantization& quantization = tensor.quantization;
  const auto along_channels = [&](const auto& list) {
    const std::vector<double> numbers(list.begin(), list.end());
    // Trailing axes of extent 1 put the list on its axis. A vector's stated axis is sometimes that of its filter.
    const auto rank = std::ssize(tensor.extents);
    Ints extents;
    if (numbers.size() > 1) {
      extents.assign(rank == 1 ? 1 : rank - quantization.axis, 1);
      extents[0] = std::ssize(numbers);
    }
    return b.constant(Tensor::of_reals(DType::f32, extents, numbers));
  };
  return {along_channels(quantization.scales), along_channels(quantization.zero_points)};
}

Value quantize_floats(Operator& op) {
  const TensorInfo& output = op.output_info();
  const auto [scales, zero_points] = parameters_of(op, output);
  const Value steps = op.apply(Op::div, {op.input(), scales});
  if (output.quantization.scales.size() == 1) return stored(op, round_to(op, steps, DType::i32), affine_of(output));
  return op.cast(op.apply(Op::add, {round_half_away(op, steps), zero_points}), output.dtype());
}

}  // namespace

void lower_quantize(Operator& op) {
  require(op.output_info().is_quantized(), "its output, tensor {}, has no scale", quote(op.output_info().name));
  if (op.dtype(op.input()) == DType::f32) {
    op.set_output(quantize_floats(op));
    return;
  }
  const Affine output = affine_of(op.output_info());
  const double factor = double{affine_of(op.input_info(0)).scale} / output.scale;
  op.set_output(stored(op, scale_by(op, centred_input(op), factor), output));
}

void lower_dequantize(Operator& op) {
  const TensorInfo& input = op.input_info(0);
  require(input.is_quantized(), "its input is neither quantised nor float16");
  const auto [scales, zero_points] = parameters_of(op, input);
  const Value steps = input.quantization.scales.size() == 1
                          ? op.cast(centred_input(op), DType::f32)
                          : op.apply(Op::sub, {op.cast(op.input(), DType::f32), zero_points});
  op.set_output(op.apply(Op::mul, {steps, scales}));
}

void lower_fake_quant(Operator& op) {
  const auto low = op.options.scalar<float>(0);
  const auto high = op.options.scalar<float>(1);
  const int64_t bits = op.options.integer(2);
  if (op.options.flag(3)) unsupported("it has narrow_range, which LiteRT refuses too; export the model without it");
  require(bits >= 2 && bits <= 16 && low < high && std::isfinite(high - low),
          "it cannot cut the range from {} to {} into steps of {} bits", low, high, bits);

  // The range moves a little, so that zero is one of the steps.
  const auto last_step = static_cast<float>((1 << bits) - 1);
  const float scale = (high - low) / last_step;
  const float zero_point = std::round(std::clamp(-low / scale, 0.0F, last_step));
  const float start = -zero_point * scale;
  const Value offset = op.apply(Op::sub, op.clamp(op.input(), start, (last_step - zero_point) * scale), start);
  const Value steps = round_half_away(op, op.apply(Op::mul, offset, 1 / scale));
  op.set_output(op.apply(Op::add, op.apply(Op::mul, steps, scale), start));
}

Value concatenated_part(Operator& op, size_t index) {
  const Affine input = affine_of(op.input_info(index));
  const Affine output = affine_of(op.output_info());
  if (input == output) return op.input(index);
  require(input.dtype == DType::u8 && output.dtype == DType::u8,
          "tensor {} is not quantised as the result is, which only uint8 allows", quote(op.input_info(index).name));
  const float factor = input.scale * (1 / output.scale);
  const float bias = static_cast<float>(-input.zero_point) * factor;
  return tabulate(op, op.input(index), DType::u8, [&](int64_t value) {
    return std::round(static_cast<float>(value) * factor + bias) + static_cast<double>(output.zero_point);
  });
}

}  // namespace kiln::tflite
