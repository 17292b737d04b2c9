// The quantised operators of ONNX's own domain.
#include <algorithm>

#include "import/common/geometry.h"
#include "import/common/padding.h"
#include "import/onnx/element_types.h"
#include "import/onnx/families.h"
#include "import/onnx/integer_products.h"
#include "import/onnx/windows.h"

namespace kiln::onnx {
namespace {

using Conversion = Value (*)(Builder&, Value, const Quantization&);

/// Gives the blocks an axis of their own, along which their parameters broadcast.
Value convert_blocks(Operation& op, Conversion convert, Quantization quantization, int64_t axis, int64_t block) {
  Shape shape = op.shape(op.input());
  const Dim extent = shape[axis];
  if (extent.is_constant()) block = std::clamp<int64_t>(extent.constant(), 1, block);
  const Dim blocks = shape[axis] = ceil_div(extent, block);
  for (Value* parameter : {&quantization.scale, &quantization.zero_point}) {
    if (op.rank(*parameter) == 0) continue;
    require_equal(op, op.shape(*parameter), shape,
                  fmt::format("its scale and zero point must have the shape {}, not {}", to_string(shape),
                              to_string(op.shape(*parameter))));
    *parameter = op.reshape(*parameter, with_unit_axis(shape, axis + 1));
  }
  const Value padded = with_extent(op, op.input(), axis, blocks * block);
  shape.insert(shape.begin() + axis + 1, block);
  const Value converted = convert(op, op.reshape(padded, shape), quantization);
  return op.slice(op.reshape(converted, op.shape(padded)), axis, 0, extent);
}

/// Converts the first input as a whole, along an axis or in blocks, as the parameters' shapes and the attributes say.
Value convert_input(Operation& op, Conversion convert, const Quantization& quantization) {
  const Value x = op.input();
  const int64_t axis = op.attributes.integer("axis", 1);
  const int64_t block = op.attributes.integer("block_size", 0);
  require(block >= 0 && block <= INT32_MAX, "its block_size of {} is out of range", block);
  if (block > 0 && element_count(op.shape(quantization.scale)) != 1)
    return convert_blocks(op, convert, quantization, normalize_axis(axis, op.rank(x)), block);
  return convert(op, x,
                 {along_axis(op, quantization.scale, x, axis), along_axis(op, quantization.zero_point, x, axis)});
}

/// An attribute that names a type, where 0 leaves the choice to the operands.
DType type_or(Operation& op, std::string_view name, DType fallback) {
  const int64_t type = op.attributes.integer(name, 0);
  return type == 0 ? fallback : to_dtype(type);
}

/// The narrowest float that holds the values of both types.
DType common_float(DType a, DType b) {
  if (!is_float(a) || !is_float(b)) return DType::f64;
  return a == b ? a : std::max({a, b, DType::f32});
}

void quantize_linear(Operation& op) {
  op.attributes.ignore({"saturate"});  // It speaks of float8 alone.
  const DType stored = type_or(op, "output_dtype", op.has_input(2) ? op.dtype(op.input(2)) : DType::u8);
  require(is_integer(stored) && size_of(stored) <= 2, "it can quantise to integers of 8 or 16 bits, not to {}",
          name_of(stored));
  const DType precision = type_or(op, "precision", common_float(op.dtype(op.input()), op.dtype(op.input(1))));
  require(is_float(precision), "its precision must be a float, not {}", name_of(precision));
  op.give(convert_input(op, quantize, {op.cast(op.input(1), precision), zero_point_input(op, 2, stored)}));
}

void dequantize_linear(Operation& op) {
  const DType stored = op.dtype(op.input());
  require(is_integer(stored) && (size_of(stored) <= 2 || stored == DType::i32),
          "it takes int32 or integers of 8 or 16 bits, not {}", name_of(stored));
  const Value reals = convert_input(op, dequantize, {scale_input(op, 1), zero_point_input(op, 2, stored)});
  const DType result = type_or(op, "output_dtype", op.dtype(op.input(1)));
  require(is_float(result), "its output_dtype must be a float, not {}", name_of(result));
  op.give(op.cast(reals, result));
}

void dynamic_quantize_linear(Operation& op) {
  require(op.dtype(op.input()) == DType::f32, "it takes float32, not {}", name_of(op.dtype(op.input())));
  const auto [stored, quantization] = quantize_dynamically(op, op.input());
  for (const Value result : {stored, quantization.scale, quantization.zero_point}) op.give(result);
}

/// The places of a factor and of its zero point among the inputs.
struct Places {
  size_t stored;
  size_t zero_point;
};

Value zero_point_at(Operation& op, Places places) {
  return zero_point_input(op, places.zero_point, op.dtype(byte_input(op, places.stored)));
}

Value convolve_integers(Operation& op, Places of_input, Places of_filter) {
  const Value x = op.input(of_input.stored);
  const Value filter = op.input(of_filter.stored);
  WindowAttrs window = read_convolution(op, x, filter);
  const Factor image = as_factor(op, x, along_axis(op, zero_point_at(op, of_input), x, 1));
  const Factor weights = as_factor(op, filter, along_axis(op, zero_point_at(op, of_filter), filter, 0));
  window.input_zero_point = image.zero_point;
  window.weight_zero_point = weights.zero_point;
  return convolution(op, image.value, weights.value, window);
}

void conv_integer(Operation& op) { op.give(convolve_integers(op, {0, 2}, {1, 3})); }

void matmul_integer(Operation& op) {
  op.give(with_matrices(op, op.input(0), op.input(1), [&](Value lhs, Value rhs) {
    const Value left = along_rows(op, zero_point_at(op, {0, 2}), lhs);
    return integer_product(op, lhs, left, rhs, along_columns(op, zero_point_at(op, {1, 3}), rhs));
  }));
}

/// The sums of a QLinear operator in steps of its output. The factor is rounded to the scales' own type after each
/// operation, and the product is float64.
Value in_output_steps(Operation& op, Value sums, Value input_scale, Value weight_scale, Value output_scale) {
  const auto rounded = [&](Value x) { return op.cast(op.cast(x, op.dtype(op.input(1))), DType::f32); };
  const Value factor =
      rounded(op.apply(Op::div, {rounded(op.apply(Op::mul, {input_scale, weight_scale})), output_scale}));
  return op.apply(Op::mul, {op.cast(sums, DType::f64), op.cast(factor, DType::f64)});
}

void qlinear_conv(Operation& op) {
  const DType stored = op.dtype(byte_input(op, 7));
  const Quantization output = tensor_quantization(op, 6, stored);
  const Value input_scale = tensor_quantization(op, 1, op.dtype(byte_input(op, 0))).scale;
  Value sums = convolve_integers(op, {0, 2}, {3, 5});
  if (op.has_input(8)) sums = op.apply(Op::add, {sums, along_axis(op, op.input(8), sums, 1)});
  const Value steps = in_output_steps(op, sums, input_scale, along_axis(op, scale_input(op, 4), sums, 1), output.scale);
  // This operator alone adds its zero point before it rounds, which decides where ties go.
  const Value shifted = op.apply(Op::add, {steps, op.cast(output.zero_point, DType::f64)});
  op.give(round_and_saturate(op, shifted, {stored, 0}));
}

void qlinear_matmul(Operation& op) {
  op.give(with_matrices(op, op.input(0), op.input(3), [&](Value lhs, Value rhs) {
    const Value left = along_rows(op, zero_point_at(op, {0, 2}), lhs);
    const Value sums = integer_product(op, lhs, left, rhs, along_columns(op, zero_point_at(op, {3, 5}), rhs));
    const Value lhs_scale = along_rows(op, scale_input(op, 1), lhs);
    const Value rhs_scale = along_columns(op, scale_input(op, 4), rhs);
    const Value steps = in_output_steps(op, sums, lhs_scale, rhs_scale, along_rows(op, scale_input(op, 6), sums));
    return quantize(op, steps, {op.scalar(DType::f64, 1), along_rows(op, byte_input(op, 7), sums)});
  }));
}

constexpr Lowering kRows[] = {
    {"ConvInteger", 2, 4, conv_integer, Takes::elements},
    {"DequantizeLinear", 2, 3, dequantize_linear, Takes::elements},
    {"DequantizeLinear", 2, 3, dequantize_linear, Takes::elements, kMicrosoft},
    {"DynamicQuantizeLinear", 1, 1, dynamic_quantize_linear, Takes::elements},
    {"MatMulInteger", 2, 4, matmul_integer, Takes::elements},
    {"QLinearConv", 8, 9, qlinear_conv, Takes::elements},
    {"QLinearMatMul", 8, 8, qlinear_matmul, Takes::elements},
    {"QuantizeLinear", 2, 3, quantize_linear, Takes::elements},
    {"QuantizeLinear", 2, 3, quantize_linear, Takes::elements, kMicrosoft},
};

}  // namespace

Lowerings quantization_lowerings() { return kRows; }

}  // namespace kiln::onnx
