#include "import/tflite/quantized_elements.h"

#include <algorithm>
#include <cmath>

#include "import/common/tables.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

Affine narrow_affine(const TensorInfo& tensor) {
  const Affine affine = affine_of(tensor);
  if (affine.dtype != DType::i8 && affine.dtype != DType::u8 && affine.dtype != DType::i16) {
    unsupported("tensor {} is quantised to {}; quantise the model to int8, uint8 or int16", quote(tensor.name),
                name_of(affine.dtype));
  }
  require(affine.dtype != DType::i16 || affine.zero_point == 0,
          "tensor {} has the zero point {}, but that of int16 must be 0", quote(tensor.name), affine.zero_point);
  return affine;
}

constexpr int kSegmentBits = 7;
constexpr int kSegments = 1 << (16 - kSegmentBits);

/// Each sample is moved by half of the error that interpolation would make in the middle of its segment.
template <class Real>
Ints sample(Real first, Real last, Real steps_per_unit, const std::function<Real(Real)>& function) {
  const auto steps_at = [&](Real argument) { return function(argument) * steps_per_unit; };
  const auto saturate = [](Real steps) {
    return std::isnan(steps) ? INT16_MAX : static_cast<int64_t>(std::clamp<Real>(steps, INT16_MIN, INT16_MAX));
  };
  const Real width = (last - first) / kSegments;
  Ints samples;
  for (int i = 0; i < kSegments; ++i) {
    const Real start = first + static_cast<Real>(i) * width;
    const Real left = std::round(steps_at(start));
    const Real right = steps_at(first + static_cast<Real>(i + 1) * width);
    const Real error = std::round((left + right) / 2) - std::round(steps_at(start + width / 2));
    samples.push_back(saturate(left - std::round(error / 2)));
  }
  samples.push_back(saturate(std::round(steps_at(last))));
  return samples;
}

}  // namespace

Affine narrow_input(const Operator& op, size_t index) { return narrow_affine(op.input_info(index)); }

Affine narrow_output(const Operator& op) { return narrow_affine(op.output_info()); }

void require_bytes(const Affine& affine) {
  if (size_of(affine.dtype) != 1) {
    unsupported("this operator is not defined on quantised {}; quantise it to int8, or leave it in float",
                name_of(affine.dtype));
  }
}

void require_output(const Operator& op, float scale, int64_t zero_point) {
  constexpr float kTolerance = 1e-3F;
  const Affine output = narrow_output(op);
  require(std::abs(output.scale - scale) <= kTolerance * scale && output.zero_point == zero_point,
          "tensor {} must have the scale {} and the zero point {}, not {} and {}", quote(op.output_info().name), scale,
          zero_point, output.scale, output.zero_point);
}

std::optional<int> power_of_two(float scale) {
  constexpr float kTolerance = 1e-3F;
  const float exponent = std::log2(scale);
  if (std::abs(exponent - std::round(exponent)) >= kTolerance) return std::nullopt;
  return static_cast<int>(std::round(exponent));
}

template <class Real>
Value interpolate(Builder& b, Value x, Real input_scale, int64_t input_zero_point, Real output_scale,
                  const std::function<Real(Real)>& function) {
  const auto real = [&](int64_t value) { return input_scale * static_cast<Real>(value - input_zero_point); };
  const Real steps_per_unit = Real{1 << 16} / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const Ints samples = sample(real(INT16_MIN), real(INT16_MAX), steps_per_unit, function);

  const auto wrapped = [&](Value value) { return b.cast(b.cast(value, DType::i16), DType::i32); };
  const Value segment = b.apply(Op::shift_right, b.apply(Op::sub, x, INT16_MIN), kSegmentBits);
  const auto [left, right] = neighbours(b, samples, segment);
  const Value offset = b.apply(Op::bit_and, x, (1 << kSegmentBits) - 1);
  const Value rise = b.apply(Op::mul, {wrapped(b.apply(Op::sub, {right, left})), offset});
  const Value rounded = b.apply(Op::shift_right, b.apply(Op::add, rise, 1 << (kSegmentBits - 1)), kSegmentBits);
  return wrapped(b.apply(Op::add, {left, rounded}));
}

template Value interpolate(Builder&, Value, float, int64_t, float, const std::function<float(float)>&);
template Value interpolate(Builder&, Value, double, int64_t, double, const std::function<double(double)>&);

}  // namespace kiln::tflite
