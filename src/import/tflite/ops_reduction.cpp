#include "import/tflite/ops_reduction.h"

#include <utility>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/normalization.h"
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
  reduced.set_output(op.cast(op.apply(Op::div, {sums, scalar_of(op, reduced.count, DType::i64)}), op.dtype(x)));
}

void l2_normalization(Operator& op) {
  constexpr double kSmallestNorm = 1e-6;
  const Value x = op.input();
  const Value squares = op.reduce(Op::reduce_sum, square(op, x), {normalize_axis(-1, op.rank(x))});
  const Value norm = op.apply(Op::max, op.apply(Op::sqrt, {squares}), kSmallestNorm);
  op.set_output(activate(op, op.apply(Op::div, {x, norm}), 0));
}

void local_response_normalization(Operator& op) {
  Options& o = op.options;
  op.set_output(kiln::local_response_norm(op, op.image(), o.integer(0), o.real(1), o.real(2), o.real(3)));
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
  for (const int64_t axis : axes) count = count * std::exchange(kept_shape[axis], 1);
  if (!op.options.flag(0)) kept_shape = without_axes(kept_shape, axes);
}

Lowerings reduction_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
