#include "import/onnx/quantization.h"

#include <cmath>

#include "import/common/constants.h"
#include "import/common/geometry.h"

namespace kiln::onnx {
namespace {

Value folded(Builder& b, Value x) {
  const std::optional<Tensor> known = evaluate_constant(b.graph(), x);
  return known ? b.constant(*known) : x;
}

Value whole_steps(Builder& b, Value steps) { return b.cast(b.apply(Op::round, {steps}), DType::i32); }

/// Kernels have no 16-bit arithmetic, but rounding a float32 quotient again gives the same bits.
Value divide(Builder& b, Value x, Value scale) {
  const DType precision = b.dtype(scale);
  const DType wide = precision == DType::f64 ? precision : DType::f32;
  const Value quotient = b.apply(Op::div, {b.cast(b.cast(x, precision), wide), folded(b, b.cast(scale, wide))});
  return b.cast(b.cast(quotient, precision), wide);
}

Value scale_sum(Builder& b, Value stored, Value offset, Value scale) {
  return b.apply(Op::mul, {b.cast(b.apply(Op::add, {b.cast(stored, DType::i32), offset}), DType::f32), scale});
}

const Node* operand_from(const Graph& graph, const Node* node, Op op) {
  return node != nullptr ? graph.producer(node->inputs[0], op) : nullptr;
}

}  // namespace

Value round_and_saturate(Builder& b, Value steps, const Saturation& saturation) {
  const Value clamped = b.clamp(whole_steps(b, steps), saturation.fewest, saturation.most);
  return b.cast(b.apply(Op::add, clamped, saturation.zero_point), saturation.stored);
}

Value quantize(Builder& b, Value x, const Quantization& quantization) {
  const DType stored = b.dtype(quantization.zero_point);
  const Value steps = divide(b, x, quantization.scale);
  if (const std::optional<double> zero_point = uniform_parameter(b.graph(), quantization.zero_point))
    return round_and_saturate(b, steps, {stored, *zero_point});
  // The first clamp keeps the sum from wrapping.
  const Value sum = b.apply(
      Op::add, {b.clamp(whole_steps(b, steps), -UINT16_MAX, UINT16_MAX), b.cast(quantization.zero_point, DType::i32)});
  return b.cast(b.clamp(sum, lowest_of(stored), highest_of(stored)), stored);
}

Value dequantize(Builder& b, Value stored, const Quantization& quantization) {
  const Value offset = folded(b, b.apply(Op::neg, {b.cast(quantization.zero_point, DType::i32)}));
  return scale_sum(b, stored, offset, folded(b, b.cast(quantization.scale, DType::f32)));
}

Quantized quantize_dynamically(Builder& b, Value x) {
  const Value row = b.reshape(x, {element_count(b.shape(x))});
  const auto extreme = [&](Op reduction) {
    return b.reshape(b.apply(combiner_of(reduction), b.reduce(reduction, row, {0}), 0), {});
  };
  const Value lowest = extreme(Op::reduce_min);
  const Value step = b.apply(Op::div, b.apply(Op::sub, {extreme(Op::reduce_max), lowest}), UINT8_MAX);
  const Value scale = b.apply(Op::select, {b.apply(Op::equal, step, 0), b.scalar(DType::f32, 1), step});
  const Value zero_point = quantize(b, b.apply(Op::neg, {lowest}), {scale, b.scalar(DType::u8, 0)});
  return {quantize(b, x, {scale, zero_point}), {scale, zero_point}};
}

std::optional<double> uniform_parameter(const Graph& graph, Value parameter) {
  const std::optional<Tensor> known = evaluate_constant(graph, parameter);
  return known ? known->uniform_value() : std::nullopt;
}

Value byte_input(const Operation& op, size_t index) {
  const DType dtype = op.dtype(op.input(index));
  require(dtype == DType::i8 || dtype == DType::u8, "its input {} must be int8 or uint8, not {}", index,
          name_of(dtype));
  return op.input(index);
}

Value scale_input(Operation& op, size_t index) {
  const DType dtype = op.dtype(op.input(index));
  require(is_float(dtype), "its input {} is a scale, and must be a float, not {}", index, name_of(dtype));
  return op.cast(op.input(index), DType::f32);
}

Value zero_point_input(Operation& op, size_t index, DType stored) {
  if (!op.has_input(index)) return op.scalar(stored, 0);
  const DType dtype = op.dtype(op.input(index));
  require(dtype == stored, "its input {} is the zero point of {} values, and must have that type, not {}", index,
          name_of(stored), name_of(dtype));
  return op.input(index);
}

Quantization tensor_quantization(Operation& op, size_t scale_index, DType stored) {
  const auto single = [&](Value parameter) {
    require_equal(op, {element_count(op.shape(parameter))}, {1},
                  fmt::format("its inputs {} and {} must be single numbers", scale_index, scale_index + 1));
    return op.reshape(parameter, {});
  };
  return {single(scale_input(op, scale_index)), single(zero_point_input(op, scale_index + 1, stored))};
}

Value along_axis(Builder& b, Value parameter, Value x, int64_t axis) {
  const Shape& given = b.shape(parameter);
  if (element_count(given) == 1) return b.reshape(parameter, {});
  axis = normalize_axis(axis, b.rank(x));
  Shape shape(b.rank(x), 1);
  shape[axis] = b.shape(x)[axis];
  require_equal(b, given, {shape[axis]},
                fmt::format("a scale or zero point of the shape {} does not fit axis {} of {}", to_string(given), axis,
                            to_string(b.shape(x))));
  shape[axis] = given[0];
  return b.reshape(parameter, shape);
}

Value emit_affine(Builder& b, const Affine& affine) {
  return scale_sum(b, affine.stored, b.constant(affine.offset), b.constant(affine.scale));
}

std::optional<Affine> match_affine(const Graph& graph, Value value) {
  const Node* product = graph.producer(value, Op::mul);
  const Node* sum = operand_from(graph, operand_from(graph, product, Op::cast), Op::add);
  if (sum == nullptr || graph.type(value).dtype != DType::f32) return std::nullopt;
  const Tensor* offset = graph.constant(sum->inputs[1]);
  const Tensor* scale = graph.constant(product->inputs[1]);
  if (offset == nullptr || scale == nullptr || offset->dtype() != DType::i32) return std::nullopt;
  Value stored = sum->inputs[0];
  if (const Node* widening = graph.producer(stored, Op::cast)) {
    const DType narrow = graph.type(widening->inputs[0]).dtype;
    if (is_integer(narrow) && size_of(narrow) < 4) stored = widening->inputs[0];
  }
  if (graph.type(stored).shape != graph.type(value).shape) return std::nullopt;
  return Affine{stored, *offset, *scale};
}

std::optional<UniformQuantization> match_quantize(const Graph& graph, const Node& node) {
  if (node.op != Op::cast) return std::nullopt;
  const Node* sum = graph.producer(node.inputs[0], Op::add);
  const Node* clamp = operand_from(graph, sum, Op::clamp);
  const Node* quotient =
      operand_from(graph, operand_from(graph, operand_from(graph, clamp, Op::cast), Op::round), Op::div);
  if (quotient == nullptr) return std::nullopt;
  const Value input = quotient->inputs[0];
  const Type& type = graph.type(input);
  const DType stored = node.attrs<CastAttrs>().to;
  if (type.dtype != DType::f32 || graph.type(sum->output()) != Type{DType::i32, type.shape} || !is_integer(stored))
    return std::nullopt;
  const std::optional<double> scale = uniform_parameter(graph, quotient->inputs[1]);
  const std::optional<double> zero_point = uniform_parameter(graph, sum->inputs[1]);
  if (!scale || !zero_point || *scale < 0 || !std::isnormal(static_cast<float>(*scale))) return std::nullopt;
  const Saturation saturation{stored, *zero_point};
  const auto [low, high] = clamp->attrs<ClampAttrs>();
  if (low != saturation.fewest || high != saturation.most) return std::nullopt;
  return UniformQuantization{input, *scale, saturation};
}

}  // namespace kiln::onnx
