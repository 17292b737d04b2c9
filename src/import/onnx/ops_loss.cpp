// The losses that exported classifiers carry.
#include "import/common/along_axis.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/reductions.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// The classes lie along axis 1.
Value scores(Operation& op) {
  const Value x = op.input();
  require(op.rank(x) >= 2, "its scores must have at least 2 axes, but are {}", to_string(op.type(x)));
  return x;
}

void give_loss(Operation& op, Value log_probabilities) {
  const DType dtype = op.dtype(log_probabilities);
  const Shape shape = without_axes(op.shape(log_probabilities), {1});
  require(is_integer(op.dtype(op.input(1))) && may_agree(op.shape(op.input(1)), shape),
          "its labels must be integers of the shape {}, not {}", to_string(shape), to_string(op.type(op.input(1))));
  const Value labels = op.cast(op.ensure_shape(op.input(1), shape), DType::i64);
  const Value is_ignored =
      op.attributes.has("ignore_index")
          ? op.apply(Op::equal, {labels, scalar_of(op, op.attributes.integer("ignore_index"), DType::i64)})
          : op.filled(DType::boolean, shape, 0);
  const auto unless_ignored = [&](Value x) { return op.apply(Op::select, {is_ignored, op.scalar(op.dtype(x), 0), x}); };
  const Value classes = unless_ignored(labels);
  const Value chosen = gather_along(op, log_probabilities, op.reshape(classes, with_unit_axis(shape, 1)), 1);
  const Value weights = op.has_input(2) ? op.gather(op.ranked(2, 1, "weights"), classes, 0) : op.scalar(dtype, 1);
  const Value losses = unless_ignored(op.apply(Op::mul, {op.apply(Op::neg, {op.reshape(chosen, shape)}), weights}));
  const auto total = [&](Value x) { return op.reshape(fold<Op::reduce_sum>(op, x, iota(op.rank(x))), {}); };
  switch (op.attributes.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return op.give(op.apply(Op::div, {total(losses), total(unless_ignored(weights))}));
    case 1: return op.give(total(losses));
    default: return op.give(losses);
  }
}

void cross_entropy(Operation& op) {
  const Value log_probabilities = precise_log_softmax(op, scores(op), {1});
  give_loss(op, log_probabilities);
  op.give(log_probabilities);
}

constexpr Lowering kLowerings[] = {
    {"NegativeLogLikelihoodLoss", 2, 3, [](Operation& op) { give_loss(op, scores(op)); }},
    {"SoftmaxCrossEntropyLoss", 2, 3, cross_entropy},
};

}  // namespace

Lowerings loss_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
