// The operators that ONNX Runtime's quantiser and optimiser write. Most are a float operator between a dequantisation
// and a quantisation, which `fuse_quantized` then treats like any other.
#include "import/common/contraction.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/onnx/families.h"
#include "import/onnx/integer_products.h"
#include "import/onnx/windows.h"

namespace kiln::onnx {
namespace {

/// An input that its scale and zero point follow.
Value real_input(Operation& op, size_t index) {
  const Value stored = byte_input(op, index);
  return dequantize(op, stored, tensor_quantization(op, index + 1, op.dtype(stored)));
}

/// Quantises the result to the type of the input `like`.
void give_quantized(Operation& op, Value result, size_t scale_index, size_t like = 0) {
  op.give(quantize(op, result, tensor_quantization(op, scale_index, op.dtype(byte_input(op, like)))));
}

template <Op kOp>
void qlinear_binary(Operation& op) {
  give_quantized(op, op.apply(kOp, {real_input(op, 0), real_input(op, 3)}), 6);
}

void qlinear_sigmoid(Operation& op) { give_quantized(op, op.apply(Op::sigmoid, {real_input(op, 0)}), 3); }

void qlinear_leaky_relu(Operation& op) {
  give_quantized(op, op.apply(Op::prelu, real_input(op, 0), op.attributes.real("alpha", 0.01)), 3);
}

void qlinear_softmax(Operation& op) {
  const Value x = real_input(op, 0);
  Ints axes = {op.axis(op.rank(x), -1)};
  // Before opset 13, Softmax spans every axis from this one on.
  const bool spans_rest = op.attributes.integer("opset") < 13;
  while (spans_rest && axes.back() + 1 < op.rank(x)) axes.push_back(axes.back() + 1);
  give_quantized(op, op.emit(Op::softmax, {x}, AxesAttrs{axes}), 3);
}

void qlinear_where(Operation& op) {
  give_quantized(op, op.apply(Op::select, {op.input(0), real_input(op, 1), real_input(op, 4)}), 7, 1);
}

void qlinear_concat(Operation& op) {
  require(op.input_count() % 3 == 2, "each of its parts must have a scale and a zero point");
  Values parts;
  for (size_t index = 2; index < op.input_count(); index += 3) parts.push_back(real_input(op, index));
  give_quantized(op, op.concat(parts, op.axis(op.rank(parts[0]))), 0, 1);
}

Value global_average_pooling(Operation& op, Value x) {
  Ints axes = iota(std::ssize(spatial_extents(op, x)));
  for (int64_t& axis : axes) axis += 2;
  return op.reduce(Op::mean, x, axes);
}

template <Value (*kPool)(Operation&, Value)>
void qlinear_pool(Operation& op) {
  const Value x = real_input(op, 0);
  const bool channels_last = op.attributes.flag("channels_last", false);
  give_quantized(op, channels_last ? to_channels_last(op, kPool(op, to_channels_first(op, x))) : kPool(op, x), 3);
}

Quantized left_factor(Operation& op, Value stored, size_t scale, size_t zero_point) {
  return {stored,
          {along_rows(op, scale_input(op, scale), stored),
           along_rows(op, zero_point_input(op, zero_point, op.dtype(stored)), stored)}};
}

Quantized right_factor(Operation& op, Value stored, size_t scale, size_t zero_point) {
  return {stored,
          {along_columns(op, scale_input(op, scale), stored),
           along_columns(op, zero_point_input(op, zero_point, op.dtype(stored)), stored)}};
}

Value with_bias(Operation& op, Value x, size_t index) {
  return op.has_input(index) ? op.apply(Op::add, {x, op.input(index)}) : x;
}

void qgemm(Operation& op) {
  const auto matrix = [&](size_t index, std::string_view transposed) {
    op.ranked(index, 2, "factor");
    return op.transpose(byte_input(op, index), op.attributes.flag(transposed, false) ? Ints{1, 0} : Ints{0, 1});
  };
  const auto [lhs, left] = left_factor(op, matrix(0, "transA"), 1, 2);
  const auto [rhs, right] = right_factor(op, matrix(3, "transB"), 4, 5);
  const Value sums = with_bias(op, integer_product(op, lhs, left.zero_point, rhs, right.zero_point), 6);
  const Value scale = op.apply(Op::mul, {op.apply(Op::mul, left.scale, op.attributes.real("alpha", 1)), right.scale});
  const Value result = dequantize(op, sums, {scale, op.scalar(DType::i32, 0)});
  if (!op.has_input(7)) return op.give(result);
  give_quantized(op, result, 7, 8);
}

void dynamic_quantize_matmul(Operation& op) {
  const Value product = with_matrices(op, op.input(0), byte_input(op, 1), [&](Value lhs, Value rhs) {
    return scaled_product(op, quantize_dynamically(op, lhs), right_factor(op, rhs, 2, 3));
  });
  op.give(with_bias(op, product, 4));
}

void matmul_integer_to_float(Operation& op) {
  const Value product = with_matrices(op, byte_input(op, 0), byte_input(op, 1), [&](Value lhs, Value rhs) {
    return scaled_product(op, left_factor(op, lhs, 2, 4), right_factor(op, rhs, 3, 5));
  });
  op.give(with_bias(op, product, 6));
}

/// An input of bytes as [rows, count] numbers of that many bits, of which a byte's lowest comes first.
Value unpacked(Operation& op, size_t index, int64_t rows, int64_t count, int64_t bits) {
  const int64_t row_bytes = ceil_div(checked_mul(count, bits), 8);
  require(op.dtype(op.input(index)) == DType::u8, "its input {} must be uint8", index);
  const Value bytes = op.reshape(op.input(index), {rows, row_bytes});
  Values numbers;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Value shifted = op.apply(Op::shift_right, bytes, static_cast<double>(shift));
    numbers.push_back(op.apply(Op::bit_and, shifted, (1 << bits) - 1));
  }
  return op.slice(op.reshape(stack(op, numbers, 2), {rows, row_bytes * 8 / bits}), 1, 0, count);
}

/// The weights are widened to float32.
void matmul_n_bits(Operation& op) {
  op.attributes.ignore({"accuracy_level"});  // It allows less precision, and asks for none.
  const int64_t depth = op.attributes.integer("K");
  const int64_t outputs = op.attributes.integer("N");
  const int64_t bits = op.attributes.integer("bits", 4);
  const int64_t block = op.attributes.integer("block_size");
  require(depth >= 0 && block > 0 && block % 4 == 0, "its K of {} or its block_size of {} is invalid", depth, block);
  if ((bits != 2 && bits != 4 && bits != 8) || op.has_input(4) || op.attributes.integer("weight_prepacked", 0) != 0)
    unsupported("its weights must have 2, 4 or 8 bits, in their own order and not prepacked; quantise the model again");

  const int64_t blocks = ceil_div(depth, block);
  const int64_t padded = checked_mul(blocks, block);
  const auto by_block = [&](Value x, int64_t width) {
    return op.cast(op.reshape(x, {outputs, blocks, width}), DType::f32);
  };
  Value zero_points = op.scalar(DType::f32, 1 << (bits - 1));
  if (op.has_input(3))
    zero_points = by_block(is_float(op.dtype(op.input(3))) ? op.input(3) : unpacked(op, 3, outputs, blocks, bits), 1);
  const Value centred = op.apply(Op::sub, {by_block(unpacked(op, 1, outputs, padded, bits), block), zero_points});
  const Value weights = op.reshape(op.apply(Op::mul, {centred, by_block(op.input(2), 1)}), {outputs, padded});
  const Value product = with_matrices(op, op.input(0), op.slice(weights, 1, 0, depth), [&](Value lhs, Value rhs) {
    return contract(op, matrix_product(op, lhs, rhs, false, true));
  });
  op.give(with_bias(op, product, 5));
}

constexpr Lowering kRows[] = {
    {"DynamicQuantizeMatMul", 3, 5, dynamic_quantize_matmul, Takes::numbers, kMicrosoft},
    {"MatMulIntegerToFloat", 4, 7, matmul_integer_to_float, Takes::numbers, kMicrosoft},
    {"MatMulNBits", 3, 6, matmul_n_bits, Takes::numbers, kMicrosoft},
    {"QGemm", 5, 9, qgemm, Takes::numbers, kMicrosoft},
    {"QLinearAdd", 7, 8, qlinear_binary<Op::add>, Takes::numbers, kMicrosoft},
    {"QLinearAveragePool", 4, 5, qlinear_pool<average_pooling>, Takes::numbers, kMicrosoft},
    {"QLinearConcat", 5, kAnyNumber, qlinear_concat, Takes::numbers, kMicrosoft},
    {"QLinearGlobalAveragePool", 5, 5, qlinear_pool<global_average_pooling>, Takes::numbers, kMicrosoft},
    {"QLinearLeakyRelu", 4, 5, qlinear_leaky_relu, Takes::numbers, kMicrosoft},
    {"QLinearMul", 7, 8, qlinear_binary<Op::mul>, Takes::numbers, kMicrosoft},
    {"QLinearSigmoid", 4, 5, qlinear_sigmoid, Takes::numbers, kMicrosoft},
    {"QLinearSoftmax", 5, 5, qlinear_softmax, Takes::numbers, kMicrosoft},
    {"QLinearWhere", 9, 9, qlinear_where, Takes::numbers, kMicrosoft},
};

}  // namespace

Lowerings microsoft_quantization_lowerings() { return kRows; }

}  // namespace kiln::onnx
