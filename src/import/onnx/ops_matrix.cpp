// Matrix products and determinants.
#include <cmath>

#include "import/common/along_axis.h"
#include "import/common/contraction.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/einsum.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// A vector is a row on the left and a column on the right, and its axis is not in the result.
Value multiply(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs) {
  require(b.rank(lhs) > 0 && b.rank(rhs) > 0, "its factors must not be scalars");
  const bool is_row = b.rank(lhs) == 1;
  const bool is_column = b.rank(rhs) == 1;
  const Value product =
      matmul(b, b.with_rank(lhs, 2), b.with_rank(rhs, 2), transposed_lhs && !is_row, transposed_rhs || is_column);
  Ints added;
  if (is_row) added.push_back(b.rank(product) - 2);
  if (is_column) added.push_back(b.rank(product) - 1);
  return b.reshape(product, without_axes(b.shape(product), added));
}

void gemm(Operation& op) {
  const auto is_set = [&](std::string_view name) { return op.attributes.integer(name, 0) != 0; };
  const double alpha = op.attributes.real("alpha", 1);
  const double beta = op.attributes.real("beta", 1);
  const bool has_fractions = alpha != std::floor(alpha) || beta != std::floor(beta);
  const auto scaled = [&](Value x, double factor) {
    if (has_fractions) x = as_real(op, x);
    return factor == 1 ? x : op.apply(Op::mul, x, factor);
  };
  const Value product = multiply(op, op.input(0), op.ranked(1, 2, "second factor"), is_set("transA"), is_set("transB"));
  Value result = scaled(product, alpha);
  if (op.has_input(2) && beta != 0)
    result = no_larger_than(op, op.apply(Op::add, {result, scaled(op.input(2), beta)}), op.shape(product), "addend");
  op.give(op.cast(result, op.dtype(product)));
}

/// Multiplies by every group and then chooses, so that the weights are packed once and never copied.
void grouped_matmul(Operation& op) {
  const Value rows = op.ranked(0, 2, "input");
  const Value weights = op.ranked(1, 3, "weights");
  const Value groups = op.ranked(2, 2, "group indices");
  require_equal(op, {op.shape(groups)[0]}, {op.shape(rows)[0]}, "it needs group indices for each row of its input");
  Value all = op.transpose(matmul(op, rows, weights, false, op.attributes.integer("transB", 0) != 0), {1, 0, 2});
  if (op.has_input(3))
    all = no_larger_than(op, op.apply(Op::add, {all, op.ranked(3, 2, "bias")}), op.shape(all), "bias");
  op.give(gather_along(op, all, groups, 1));
}

/// One step of Gaussian elimination with partial pivoting, on (matrices [batch, n, n], determinants [batch, 1, 1],
/// int32 column [1]). Rows above the column are finished, and what they hold no longer matters.
Values eliminate(Builder& b, const Values& state) {
  const Value matrices = state[0];
  const Value step = state[2];
  const Shape shape = b.shape(matrices);
  const auto number = [&](double value) { return b.scalar(b.dtype(matrices), value); };
  const Value row = positions(b, shape[1], 1);
  const Value sizes = b.apply(Op::abs, {b.gather(matrices, step, 2)});
  const Value candidates = b.apply(Op::select, {b.apply(Op::less, {row, step}), number(-1), sizes});
  const Value best = b.apply(Op::max, {arg_extreme(b, Op::reduce_max, candidates, 1), step});
  const Value pivot_row = gather_along(b, matrices, best, 1);
  const Value pivot = b.gather(pivot_row, step, 2);
  const Value place = b.reshape(best, {shape[0], 1, 1});
  const Value swapped = b.apply(Op::select, {b.apply(Op::equal, {row, place}), b.gather(matrices, step, 1), matrices});
  const Value divisor = b.apply(Op::select, {b.apply(Op::equal, pivot, 0), number(1), pivot});
  const Value factors = b.apply(Op::div, {b.gather(swapped, step, 2), divisor});
  const Value signed_pivot = b.apply(Op::select, {b.apply(Op::equal, {place, step}), pivot, b.apply(Op::neg, {pivot})});
  return {b.apply(Op::sub, {swapped, b.apply(Op::mul, {factors, pivot_row})}),
          b.apply(Op::mul, {state[1], signed_pivot}), b.apply(Op::add, step, 1)};
}

void determinant(Operation& op) {
  constexpr int64_t kMostUnrolled = 4;
  const Value x = op.input();
  const Shape& shape = op.shape(x);
  require(shape.size() >= 2, "its input must have at least 2 axes, but is {}", to_string(shape));
  const Shape batch(shape.begin(), shape.end() - 2);
  const Dim side = shape.back();
  require_equal(op, {shape[batch.size()]}, {side}, fmt::format("the matrices of {} are not square", to_string(shape)));
  Values state = {op.reshape(x, {element_count(batch), side, side}),
                  op.filled(op.dtype(x), {element_count(batch), 1, 1}, 1), op.filled(DType::i32, {1}, 0)};
  if (side.is_constant() && (side.constant() <= kMostUnrolled || op.static_only())) {
    for (int64_t step = 0; step < side.constant(); ++step) state = eliminate(op, state);
  } else {
    const RegionBody is_unfinished = [&](Builder& b, const Values& values) {
      return Values{b.apply(Op::less, {values[2], scalar_of(b, side, DType::i32)})};
    };
    state = loop(op, state, {}, is_unfinished, eliminate);
  }
  op.give(op.reshape(state[1], batch));
}

constexpr Lowering kLowerings[] = {
    {"Det", 1, 1, determinant},
    {"Einsum", 1, kAnyNumber, [](Operation& op) { op.give(einsum(op, op.attributes.text("equation"), op.inputs())); }},
    {"Gemm", 2, 3, gemm},
    {"GroupedMatMul", 3, 4, grouped_matmul},
    {"MatMul", 2, 2, [](Operation& op) { op.give(multiply(op, op.input(0), op.input(1), false, false)); }},
};

}  // namespace

Lowerings matrix_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
