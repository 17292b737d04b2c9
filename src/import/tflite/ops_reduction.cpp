#include "import/tflite/ops_reduction.h"

#include <utility>

#include "import/common/arithmetic.h"
#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"

namespace kiln::tflite {
namespace {

template <Op Kind>
void reduce(Operator& op) {
  const ReducedAxes reduced(op);
  reduced.set_output(op.reduce(Kind, op.input(), reduced.axes));
}

void mean(Operator& op) {
  const Value x = op.input();
  if (is_float(op.dtype(x))) {
    reduce<Op::mean>(op);
    return;
  }
  const ReducedAxes reduced(op);
  const Value sums = op.reduce(Op::reduce_sum, op.cast(x, DType::i64), reduced.axes);
  reduced.set_output(op.cast(op.apply(Op::div, sums, static_cast<double>(reduced.count)), op.dtype(x)));
}

void l2_normalization(Operator& op) {
  constexpr double kSmallestNorm = 1e-6;
  const Value x = op.input();
  const Value squares = op.reduce(Op::reduce_sum, square(op, x), {normalize_axis(-1, op.rank(x))});
  const Value norm = op.apply(Op::max, op.apply(Op::sqrt, {squares}), kSmallestNorm);
  op.set_output(activate(op, op.apply(Op::div, {x, norm}), 0));
}

void local_response_normalization(Operator& op) {
  const Value x = op.image();
  const Shape& shape = op.shape(x);
  const int64_t radius = std::min(op.options.integer(0), shape[3].constant());
  // The channels become the rows of an image, so that a pool sums their neighbourhoods.
  const Value squares = op.reshape(square(op, x), {shape[0] * shape[1] * shape[2], 1, shape[3], 1});
  const WindowAttrs window{.size = {1, 2 * radius + 1}, .pad_before = {0, radius}, .pad_after = {0, radius}};
  const Value sums = op.reshape(op.emit(Op::sum_pool, {squares}, window), shape);
  const Value base = op.apply(Op::add, op.apply(Op::mul, sums, op.options.real(2)), op.options.real(1));
  op.set_output(op.apply(Op::mul, {x, op.apply(Op::pow, base, -op.options.real(3))}));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"L2_NORMALIZATION", 1, l2_norm, l2_normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, local_response_norm, local_response_normalization},
    {"MEAN", 2, reducer, mean},
    {"REDUCE_ALL", 2, reducer, reduce<Op::reduce_min>},
    {"REDUCE_ANY", 2, reducer, reduce<Op::reduce_max>},
    {"REDUCE_MAX", 2, reducer, reduce<Op::reduce_max>, Takes::either},
    {"REDUCE_MIN", 2, reducer, reduce<Op::reduce_min>, Takes::either},
    {"REDUCE_PROD", 2, reducer, reduce<Op::reduce_product>},
    {"SUM", 2, reducer, reduce<Op::reduce_sum>},
};

}  // namespace

ReducedAxes::ReducedAxes(Operator& lowered) : op(lowered), kept_shape(op.shape(op.input())) {
  // LiteRT lets a scalar be reduced over any axis.
  if (!kept_shape.empty()) axes = normalize_axes(op.integers(1, "axes"), std::ssize(kept_shape));
  for (const int64_t axis : axes) count = checked_mul(count, std::exchange(kept_shape[axis], 1).constant());
  if (!op.options.flag(0)) kept_shape = without_axes(kept_shape, axes);
}

Lowerings reduction_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
