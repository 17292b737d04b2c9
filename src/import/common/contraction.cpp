#include "import/common/contraction.h"

#include <algorithm>
#include <cmath>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"

namespace kiln {
namespace {

template <class Visit>
auto with_attributes(auto& contraction, const Visit& visit) {
  return contraction.op == Op::matmul ? visit(std::get<MatMulAttrs>(contraction.attributes))
                                      : visit(std::get<WindowAttrs>(contraction.attributes));
}

double largest_magnitude(DType dtype, int64_t zero_point) {
  const auto centre = static_cast<double>(zero_point);
  return std::max(highest_of(dtype) - centre, centre - lowest_of(dtype));
}

/// The weights are [outputs, depth, columns], and a sum runs along the depth.
std::pair<Dim, Dim> depth_and_columns(Builder& b, const Contraction& contraction) {
  const Shape& shape = b.shape(contraction.weights);
  if (contraction.op != Op::matmul) return {element_count({shape.begin() + 1, shape.end()}), 1};
  if (std::get<MatMulAttrs>(contraction.attributes).transposed_rhs) return {shape.back(), 1};
  return {shape[shape.size() - 2], shape.back()};
}

/// The most that the magnitudes of one output's weights add up to.
double heaviest_output(Builder& b, const Contraction& contraction, int64_t zero_point) {
  const auto [terms, sums] = depth_and_columns(b, contraction);
  const std::optional<Tensor> weights = evaluate_constant(b.graph(), contraction.weights);
  if (!weights) return terms.range().high * largest_magnitude(b.dtype(contraction.weights), zero_point);
  if (weights->size() == 0) return 0;
  const int64_t depth = terms.constant();
  const int64_t columns = sums.constant();
  Ints totals(weights->size() / depth);
  for (int64_t i = 0; i < weights->size(); ++i) {
    totals[i / (depth * columns) * columns + i % columns] += std::abs(weights->integer(i) - zero_point);
  }
  return static_cast<double>(std::ranges::max(totals));
}

bool fits_in_int32(Builder& b, const Contraction& contraction) {
  return with_attributes(contraction, [&](const auto& attributes) {
    const double largest_input = largest_magnitude(b.dtype(contraction.input), attributes.input_zero_point);
    return largest_input * heaviest_output(b, contraction, attributes.weight_zero_point) <= INT32_MAX;
  });
}

}  // namespace

void Contraction::set_zero_points(int64_t of_input, int64_t of_weights) {
  with_attributes(*this, [&](auto& fields) {
    fields.input_zero_point = of_input;
    fields.weight_zero_point = of_weights;
  });
}

Contraction matrix_product(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs) {
  require(std::min(b.rank(lhs), b.rank(rhs)) >= 2, "the factors must have at least 2 axes");
  const int64_t rank = std::max(b.rank(lhs), b.rank(rhs));
  Ints order = iota(rank);
  if (transposed_lhs) std::swap(order[rank - 2], order[rank - 1]);
  return {Op::matmul, b.transpose(b.with_rank(lhs, rank), order), b.with_rank(rhs, rank), MatMulAttrs{transposed_rhs}};
}

Value contract(Builder& b, const Contraction& contraction) {
  return b.emit(contraction.op, {contraction.input, contraction.weights}, contraction.attributes);
}

Value contract_wide(Builder& b, const Contraction& contraction) {
  if (fits_in_int32(b, contraction)) return b.cast(contract(b, contraction), DType::i64);

  // An int16 is 256 times its signed high byte plus its unsigned low one, and each byte has a sum of its own.
  const auto operand = b.dtype(contraction.input) == DType::i16 ? &Contraction::input : &Contraction::weights;
  const Value whole = contraction.*operand;
  if (b.dtype(whole) != DType::i16) {
    const std::string failure =
        "each of its sums has too many terms to add up exactly; split the layer, or leave it in float32";
    const Dim depth = depth_and_columns(b, contraction).first;
    if (depth.is_constant()) unsupported("{}", failure);
    require_not_negative(b, {INT32_MAX / (UINT8_MAX * UINT8_MAX) - depth}, failure);
    return b.cast(contract(b, contraction), DType::i64);
  }
  const auto sums_of = [&](Value byte) {
    Contraction part = contraction;
    part.*operand = byte;
    return contract_wide(b, part);
  };
  const Value high = sums_of(b.cast(b.apply(Op::shift_right, whole, 8), DType::i8));
  const Value low = sums_of(b.cast(whole, DType::u8));
  return b.apply(Op::add, {b.apply(Op::shift_left, high, 8), low});
}

Value matmul(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs) {
  const Contraction product = matrix_product(b, lhs, rhs, transposed_lhs, transposed_rhs);
  if (is_float(b.dtype(lhs))) return contract(b, product);
  // The IR multiplies only narrow integers as matrices, and widens their sums.
  const int64_t last = b.rank(product.input) - 1;
  Ints order = iota(last + 1);
  if (transposed_rhs) std::swap(order[last - 1], order[last]);
  Value columns = b.transpose(product.weights, order);
  Shape shape = b.shape(columns);
  shape[last - 1] = b.shape(product.input)[last];
  columns = b.ensure_shape(columns, shape);
  const Value terms = b.apply(Op::mul, {b.reshape(product.input, with_unit_axis(b.shape(product.input), -1)),
                                        b.reshape(columns, with_unit_axis(b.shape(columns), last - 1))});
  return b.reshape(b.reduce(Op::reduce_sum, terms, {last}), without_axes(b.shape(terms), {last}));
}

}  // namespace kiln
