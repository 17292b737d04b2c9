// Activations, and the losses that exported classifiers carry.
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/elementary.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

void selu(Operation& op) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  const Value bent = op.apply(Op::prelu, op.apply(Op::elu, {op.input()}), kAlpha);
  op.give(op.apply(Op::mul, bent, kScale));
}

template <Op Kind>
void along_last_axis(Operation& op) {
  op.give(op.emit(Kind, {op.input()}, AxesAttrs{{normalize_axis(-1, op.input_rank())}}));
}

void give_cross_entropy(Operation& op, Value logits, Value labels) {
  const Value surprise = op.apply(Op::neg, {op.emit(Op::log_softmax, {logits}, AxesAttrs{{1}})});
  const Value terms =
      op.apply(Op::select, {op.apply(Op::equal, labels, 0), labels, op.apply(Op::mul, {labels, surprise})});
  op.give(op.reshape(op.reduce(Op::reduce_sum, terms, {1}), {op.shape(terms)[0]}));
  op.give(op.apply(Op::sub, {op.emit(Op::softmax, {logits}, AxesAttrs{{1}}), labels}));
}

void cross_entropy(Operation& op) { give_cross_entropy(op, op.ranked(0, 2, "logits"), op.ranked(1, 2, "labels")); }

void sparse_cross_entropy(Operation& op) {
  const Value logits = op.ranked(0, 2, "logits");
  const Shape shape = op.shape(logits);
  const Value labels = checked_indices(op, op.ensure_shape(op.input(1), {shape[0]}), shape[1]);
  const Value is_label = op.apply(Op::equal, {op.reshape(labels, {shape[0], 1}), positions(op, shape[1])});
  give_cross_entropy(op, logits, op.cast(is_label, op.dtype(logits)));
}

void l2_loss(Operation& op) {
  const Value sum = op.reduce(Op::reduce_sum, square(op, op.input()), iota(op.input_rank()));
  op.give(op.apply(Op::mul, op.reshape(sum, {}), 0.5));
}

constexpr Lowering kLowerings[] = {
    {"Elu", 1, elementwise<Op::elu>},
    {"L2Loss", 1, l2_loss},
    {"LeakyRelu", 1,
     [](Operation& op) { op.give(op.apply(Op::prelu, op.input(), op.attributes.real("alpha", 0.2F))); }},
    {"LogSoftmax", 1, along_last_axis<Op::log_softmax>},
    {"Relu", 1, [](Operation& op) { op.give(op.clamp(op.input(), 0, std::numeric_limits<double>::infinity())); }},
    {"Relu6", 1, [](Operation& op) { op.give(op.clamp(op.input(), 0, 6)); }},
    {"Selu", 1, selu},
    {"Sigmoid", 1, elementwise<Op::sigmoid>},
    {"Softmax", 1, along_last_axis<Op::softmax>},
    {"SoftmaxCrossEntropyWithLogits", 2, cross_entropy},
    {"Softplus", 1, unary<softplus>},
    {"Softsign", 1, unary<softsign>},
    {"SparseSoftmaxCrossEntropyWithLogits", 2, sparse_cross_entropy},
    {"Tanh", 1, elementwise<Op::tanh>},
};

}  // namespace

Lowerings activation_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
