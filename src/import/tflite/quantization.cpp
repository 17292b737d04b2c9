#include "import/tflite/quantization.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace kiln::tflite {
namespace {

constexpr std::string_view kRemedy = "quantise the model again";

/// Some exporters give a bias the axis of its filter. A vector has only one that can be meant.
int64_t channel_axis(const TensorInfo& tensor) { return tensor.extents.size() == 1 ? 0 : tensor.quantization.axis; }

}  // namespace

void check_quantization(const TensorInfo& tensor) {
  const auto& [scales, zero_points, stated_axis, has_details] = tensor.quantization;
  const std::string name = quote(tensor.name);
  if (has_details)
    unsupported("tensor {} is quantised in blocks or in a custom way; quantise it per tensor or per channel", name);
  for (const float scale : scales) {
    require(std::isfinite(scale) && scale > 0, "tensor {} has the scale {}, which must be positive and finite; {}",
            name, scale, kRemedy);
  }
  require(zero_points.size() == scales.size() || zero_points.size() == 1, "tensor {} has {} but {}; {}", name,
          counted(scales.size(), "scale"), counted(zero_points.size(), "zero point"), kRemedy);
  const auto [low, high] = full_range(tensor.dtype());
  for (const int64_t zero_point : zero_points) {
    require(zero_point >= low && zero_point <= high, "tensor {} has the zero point {}, which {} cannot hold; {}", name,
            zero_point, name_of(tensor.dtype()), kRemedy);
  }
  if (scales.size() == 1) return;
  const int64_t axis = channel_axis(tensor);
  require(axis >= 0 && axis < std::ssize(tensor.extents) && tensor.extents[axis] == std::ssize(scales),
          "tensor {} has {} for axis {} of {}; {}", name, counted(scales.size(), "scale"), axis,
          to_string(tensor.extents), kRemedy);
}

Affine affine_of(const TensorInfo& tensor) {
  if (!tensor.is_quantized() || tensor.quantization.scales.size() != 1) {
    unsupported("tensor {} must have one scale here, but has {}; {}", quote(tensor.name),
                tensor.is_quantized() ? tensor.quantization.scales.size() : 0, kRemedy);
  }
  check_quantization(tensor);
  return {tensor.dtype(), tensor.quantization.scales[0], tensor.quantization.zero_points[0]};
}

void require_symmetric(const TensorInfo& tensor) {
  for (const int64_t zero_point : tensor.quantization.zero_points) {
    if (zero_point == 0) continue;
    unsupported("tensor {} must have the zero point 0 here, but has {}; {}", quote(tensor.name), zero_point, kRemedy);
  }
}

std::vector<float> channel_scales(const TensorInfo& tensor, int64_t axis) {
  if (tensor.quantization.scales.size() <= 1) return {affine_of(tensor).scale};
  if (channel_axis(tensor) != axis) {
    unsupported("tensor {} has its scales along axis {}, not along its channels, axis {}; {}", quote(tensor.name),
                channel_axis(tensor), axis, kRemedy);
  }
  return tensor.quantization.scales;
}

Value centred_input(Operator& op, size_t index) {
  const int64_t zero_point = affine_of(op.input_info(index)).zero_point;
  return op.apply(Op::add, op.cast(op.input(index), DType::i32), static_cast<double>(-zero_point));
}

StoredRange full_range(DType dtype) {
  const auto bound = [](double value) { return static_cast<int64_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX)); };
  return {bound(lowest_of(dtype)), bound(highest_of(dtype))};
}

StoredRange activation_range(Operator& op, int slot) {
  const Affine output = affine_of(op.output_info());
  const StoredRange full = full_range(output.dtype);
  const auto quantize = [&](double real) {
    const double steps = std::round(static_cast<float>(real) / output.scale) + static_cast<double>(output.zero_point);
    return static_cast<int64_t>(std::clamp(steps, static_cast<double>(full.low), static_cast<double>(full.high)));
  };
  const auto [low, high] = op.activation_bounds(slot);
  return {quantize(low), quantize(high)};
}

Value stored(Builder& b, Value centred, const Affine& affine, StoredRange range) {
  const Value clamped = b.clamp(centred, static_cast<double>(range.low - affine.zero_point),
                                static_cast<double>(range.high - affine.zero_point));
  return b.cast(b.apply(Op::add, clamped, static_cast<double>(affine.zero_point)), affine.dtype);
}

Value stored(Builder& b, Value centred, const Affine& affine) {
  return stored(b, centred, affine, full_range(affine.dtype));
}

}  // namespace kiln::tflite
