#include "import/onnx/integer_products.h"

#include "import/common/contraction.h"
#include "import/common/geometry.h"

namespace kiln::onnx {
namespace {

/// `depth_axis` is the one that the product sums over, counted from the end.
Value across_depth(Builder& b, Value parameter, Value matrix, int64_t depth_axis) {
  const Shape given = b.shape(parameter);
  if (given.size() < 2 || element_count(given) == 1) return along_axis(b, parameter, matrix, -3 - depth_axis);
  parameter = b.with_rank(parameter, b.rank(matrix));
  Shape wanted = b.shape(matrix);
  wanted[b.rank(matrix) + depth_axis] = 1;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (b.shape(parameter)[axis] == 1) wanted[axis] = 1;
  }
  require_equal(b, b.shape(parameter), wanted,
                fmt::format("a scale or zero point of the shape {} does not fit the factor {}", to_string(given),
                            to_string(b.shape(matrix))));
  return parameter;
}

}  // namespace

Factor as_factor(Builder& b, Value stored, Value zero_point) {
  if (const std::optional<double> number = uniform_parameter(b.graph(), zero_point))
    return {stored, static_cast<int64_t>(*number)};
  return {b.apply(Op::sub, {b.cast(stored, DType::i16), b.cast(zero_point, DType::i16)}), 0};
}

Value along_rows(Builder& b, Value parameter, Value lhs) { return across_depth(b, parameter, lhs, -1); }
Value along_columns(Builder& b, Value parameter, Value rhs) { return across_depth(b, parameter, rhs, -2); }

// A zero point that is not one constant is taken out of the sum, as a multiple of the other factor's sums. The factors
// then stay bytes, and the sums of constant weights are folded.
Value integer_product(Builder& b, Value lhs, Value lhs_zero_point, Value rhs, Value rhs_zero_point) {
  const Value zero = b.scalar(DType::i8, 0);
  const auto less_multiple = [&](Value product, Value sums, Value zero_point) {
    const Value times = b.apply(Op::neg, {b.cast(zero_point, DType::i32)});
    return b.apply(Op::add, {product, b.apply(Op::mul, {sums, times})});
  };
  const std::optional<double> left = uniform_parameter(b.graph(), lhs_zero_point);
  const std::optional<double> right = uniform_parameter(b.graph(), rhs_zero_point);
  if (!left) {
    const Value ones = b.filled(DType::u8, {1, b.shape(rhs)[b.rank(rhs) - 2]}, 1);
    const Value column_sums = integer_product(b, ones, zero, rhs, rhs_zero_point);
    return less_multiple(integer_product(b, lhs, zero, rhs, rhs_zero_point), column_sums, lhs_zero_point);
  }
  if (!right) {
    const Value ones = b.filled(DType::i8, {b.shape(lhs).back(), 1}, 1);
    const Value row_sums = integer_product(b, lhs, lhs_zero_point, ones, zero);
    return less_multiple(integer_product(b, lhs, lhs_zero_point, rhs, zero), row_sums, rhs_zero_point);
  }
  Contraction product = matrix_product(b, lhs, rhs, false, false);
  product.set_zero_points(static_cast<int64_t>(*left), static_cast<int64_t>(*right));
  return contract(b, product);
}

Value scaled_product(Builder& b, const Quantized& lhs, const Quantized& rhs) {
  const Value scale = b.apply(Op::mul, {lhs.quantization.scale, rhs.quantization.scale});
  const Value sums =
      integer_product(b, lhs.stored, lhs.quantization.zero_point, rhs.stored, rhs.quantization.zero_point);
  return dequantize(b, sums, {scale, b.scalar(DType::i32, 0)});
}

Value with_matrices(Builder& b, Value lhs, Value rhs, const std::function<Value(Value, Value)>& multiply) {
  require(b.rank(lhs) > 0 && b.rank(rhs) > 0, "its factors must have at least one axis");
  const Value columns = b.rank(rhs) == 1 ? b.reshape(rhs, {b.shape(rhs)[0], 1}) : rhs;
  const Value product = multiply(b.with_rank(lhs, 2), columns);
  Ints added;
  if (b.rank(lhs) == 1) added.push_back(b.rank(product) - 2);
  if (b.rank(rhs) == 1) added.push_back(b.rank(product) - 1);
  return b.reshape(product, without_axes(b.shape(product), added));
}

}  // namespace kiln::onnx
