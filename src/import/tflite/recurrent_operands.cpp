#include "import/tflite/recurrent_operands.h"

#include "import/common/constants.h"
#include "import/common/geometry.h"
#include "import/tflite/hybrid.h"
#include "import/tflite/lowerer.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantization.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// Every step then reads the same constant, whichever passes run.
Value folded(Builder& b, Value value) {
  if (b.graph().constant(value) != nullptr) return value;
  std::optional<Tensor> content = evaluate_constant(b.graph(), value);
  return content ? b.constant(*std::move(content)) : value;
}

bool is_8_bit(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }

/// Early converters labelled the signed weights of hybrid operators as uint8.
Value signed_weights(Operator& op, const Indices& indices, const Shape& each) {
  const DType dtype = op.dtype(op.input(indices[0]));
  const Value weights = joined_inputs(op, indices, {dtype, each});
  return dtype == DType::i8 ? weights : folded(op, op.emit(Op::bitcast, {weights}, CastAttrs{DType::i8}));
}

/// Extends a product of matrices to operands with more leading axes.
Transform row_by_row(Builder& b, Transform product) {
  return [&b, product = std::move(product)](Value x) {
    Shape shape = b.shape(x);
    const Value result = product(b.reshape(x, {element_count(without_axes(shape, {b.rank(x) - 1})), shape.back()}));
    shape.back() = b.shape(result)[1];
    return b.reshape(result, shape);
  };
}

Transform product_with(Builder& b, Value weights, int64_t zero_point) {
  return row_by_row(b, [&b, weights, zero_point](Value x) {
    return b.emit(Op::matmul, {x, weights}, MatMulAttrs{.transposed_rhs = true, .input_zero_point = zero_point});
  });
}

}  // namespace

Dim extent_of(Operator& op, size_t index, int64_t rank, int64_t axis) {
  const Type& type = op.type(op.input(index));
  require(type.rank() == rank && element_count(type.shape) != 0,
          "tensor {} must have {} axes and some elements, but is {}", quote(op.input_info(index).name), rank,
          to_string(type));
  return type.shape[axis];
}

Dim width_of(Operator& op, size_t sequence, size_t weights) {
  const Dim width = op.shape(op.input(sequence)).back();
  return width.is_constant() ? width : extent_of(op, weights, 2, 1);
}

Value typed_input(Operator& op, size_t index, const Type& type) {
  const Value value = op.input(index);
  require(op.dtype(value) == type.dtype && may_agree(op.shape(value), type.shape),
          "input {} (tensor {}) must be {}, but is {}", index, quote(op.input_info(index).name), to_string(type),
          to_string(op.type(value)));
  return op.ensure_shape(value, type.shape);
}

Value row_input(Operator& op, size_t index, DType dtype, Dim width) {
  const Value row = op.with_rank(typed_input(op, index, {dtype, {width}}), 2);
  return dtype == DType::i16 ? folded(op, op.cast(row, DType::i32)) : row;
}

Value joined_inputs(Operator& op, const Indices& indices, const Type& each) {
  Values parts;
  for (const size_t index : indices) parts.push_back(typed_input(op, index, each));
  return folded(op, op.concat(std::move(parts), 0));
}

Value read_state(Operator& op, size_t index, DType dtype, Dim batch, Dim width) {
  const Value state = op.input(index);
  const Type wanted{dtype, {batch, width}};
  require(op.dtype(state) == dtype && may_agree({element_count(op.shape(state))}, {batch * width}),
          "its state (tensor {}) must be {}, but is {}", quote(op.input_info(index).name), to_string(wanted),
          to_string(op.type(state)));
  return op.reshape(state, wanted.shape);
}

Value run_sequence(Operator& op, Value sequence, Timeline timeline, Values& state, const Step& step) {
  return run_steps(op, sequence, timeline, state, step, op.lowerer.options().static_only);
}

float weight_scale(const Operator& op, size_t index) {
  require_symmetric(op.input_info(index));
  return affine_of(op.input_info(index)).scale;
}

Value real_weights(Operator& op, size_t index, const Shape& shape) {
  if (!is_8_bit(op.dtype(op.input(index)))) return typed_input(op, index, {DType::f32, shape});
  const Value steps = op.cast(signed_weights(op, {index}, shape), DType::f32);
  return folded(op, op.apply(Op::mul, steps, weight_scale(op, index)));
}

Transform real_product(Operator& op, const Indices& matrices, const Shape& each, bool asymmetric) {
  if (!is_8_bit(op.dtype(op.input(matrices[0]))))
    return product_with(op, joined_inputs(op, matrices, {DType::f32, each}), 0);
  const Value steps = signed_weights(op, matrices, each);
  std::vector<double> scales;
  for (const size_t index : matrices) scales.insert(scales.end(), each[0].constant(), weight_scale(op, index));
  const HybridWeights weights{steps, op.constant(Tensor::of_reals(DType::f32, {1, std::ssize(scales)}, scales))};
  return row_by_row(op, [&op, weights, asymmetric](Value x) {
    return hybrid_matmul(op, quantize_hybrid_input(op, x, asymmetric), weights);
  });
}

Transform integer_product(Operator& op, const Indices& matrices, const Shape& each, int64_t zero_point) {
  return product_with(op, joined_inputs(op, matrices, {DType::i8, each}), zero_point);
}

Transform read_activation(Operator& op, int slot) {
  if (op.options.choice(slot) == kTanhActivation) return [&op](Value x) { return op.apply(Op::tanh, {x}); };
  return [&op, slot](Value x) { return activate(op, x, slot); };
}

}  // namespace kiln::tflite
