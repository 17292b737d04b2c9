// Activations, Clip and Dropout.
#include <algorithm>
#include <cmath>
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/elementary.h"
#include "import/common/geometry.h"
#include "import/common/reductions.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value below_zero(Builder& b, Value x, Value replacement) {
  return b.apply(Op::select, {b.apply(Op::less, x, 0), replacement, x});
}

Value scaled_elu(Builder& b, Value x, double alpha) {
  const Value bent = b.apply(Op::elu, {x});
  return alpha == 1 ? bent : b.apply(Op::prelu, bent, alpha);
}

void selu(Operation& op) {
  const Value bent = scaled_elu(op, op.input(), op.attributes.real("alpha", 1.6732632F));
  op.give(op.apply(Op::mul, bent, op.attributes.real("gamma", 1.050701F)));
}

void celu(Operation& op) {
  const double alpha = op.attributes.real("alpha", 1);
  const Value curve = op.apply(Op::mul, exp_minus_one(op, op.apply(Op::div, op.input(), alpha)), alpha);
  op.give(below_zero(op, op.input(), curve));
}

void prelu(Operation& op) {
  const Value x = op.input();
  const Value result =
      is_float(op.dtype(x)) ? op.apply(Op::prelu, op.inputs()) : below_zero(op, x, op.apply(Op::mul, op.inputs()));
  op.give(no_larger_than(op, result, op.shape(x), "slope"));
}

void hard_sigmoid(Operation& op) {
  const Value scaled = op.apply(Op::mul, op.input(), op.attributes.real("alpha", 0.2F));
  op.give(op.clamp(op.apply(Op::add, scaled, op.attributes.real("beta", 0.5)), 0, 1));
}

void thresholded_relu(Operation& op) {
  const Value x = op.input();
  const Value passes = op.apply(Op::less, {op.scalar(op.dtype(x), op.attributes.real("alpha", 1)), x});
  op.give(op.apply(Op::select, {passes, x, op.scalar(op.dtype(x), 0)}));
}

void shrink(Operation& op) {
  const Value x = as_real(op, op.input());
  const double bias = op.attributes.real("bias", 0);
  const double limit = op.attributes.real("lambd", 0.5);
  const Value is_above = op.apply(Op::less, {op.scalar(op.dtype(x), limit), x});
  const Value upper = op.apply(Op::select, {is_above, op.apply(Op::sub, x, bias), op.scalar(op.dtype(x), 0)});
  const Value result = op.apply(Op::select, {op.apply(Op::less, x, -limit), op.apply(Op::add, x, bias), upper});
  op.give(op.cast(result, op.dtype(op.input())));
}

Value mish(Builder& b, Value x) { return b.apply(Op::mul, {x, b.apply(Op::tanh, {softplus(b, x)})}); }

Value gelu(Operation& op) {
  return op.apply(op.attributes.choice("approximate", {"none", "tanh"}) == 0 ? Op::gelu : Op::gelu_tanh, {op.input()});
}

Value swish(Operation& op) {
  const Value scaled = op.apply(Op::mul, op.input(), op.attributes.real("alpha", 1));
  return op.apply(Op::mul, {op.input(), op.apply(Op::sigmoid, {scaled})});
}

template <Value (*Gate)(Operation&)>
void gated(Operation& op) {
  const Shape& shape = op.shape(op.input());
  require(may_agree(op.shape(op.input(1)), shape), "its inputs must have one shape, not {} and {}", to_string(shape),
          to_string(op.shape(op.input(1))));
  op.give(op.apply(Op::mul, {Gate(op), op.ensure_shape(op.input(1), shape)}));
}

/// Before opset 13, all axes from `axis` on count as one.
Ints softmax_axes(Operation& op) {
  const int64_t rank = op.rank(op.input());
  Ints axes = {op.axis(rank, op.opset() < 13 ? 1 : -1)};
  while (op.opset() < 13 && axes.back() + 1 < rank) axes.push_back(axes.back() + 1);
  return axes;
}

void softmax(Operation& op) { op.give(op.emit(Op::softmax, {op.input()}, AxesAttrs{softmax_axes(op)})); }

void log_softmax(Operation& op) { op.give(precise_log_softmax(op, op.input(), softmax_axes(op))); }

/// Empty if only the run knows it, or a double cannot hold it.
std::optional<double> constant_bound(Operation& op, size_t index, std::string_view role, double absent) {
  if (op.opset() < 11) return op.attributes.real(role, std::copysign(std::numeric_limits<float>::max(), absent));
  if (!op.has_input(index)) return absent;
  const std::optional<Tensor> bound = evaluate_constant(op.graph(), op.single(index, role));
  return bound ? bound->uniform_value() : std::nullopt;
}

/// If the bounds cross, the upper one wins.
void clip(Operation& op) {
  const std::optional<double> low = constant_bound(op, 1, "min", -kInfinity);
  const std::optional<double> high = constant_bound(op, 2, "max", kInfinity);
  Value x = op.input();
  if (low && high) return op.give(op.clamp(x, std::min(*low, *high), *high));
  if (op.has_input(1)) x = op.apply(Op::max, {x, op.single(1, "min")});
  if (op.has_input(2)) x = op.apply(Op::min, {x, op.single(2, "max")});
  op.give(x);
}

void dropout(Operation& op) {
  op.attributes.ignore({"ratio", "seed"});
  const auto is_zero = [&](size_t index, std::string_view role) {
    return op.constant_input(index, role).uniform_value() == 0;
  };
  if (op.has_input(2) && !is_zero(2, "training mode") && !(op.has_input(1) && is_zero(1, "ratio")))
    unsupported("in training mode it draws random numbers; export the model in inference mode");
  const Value x = op.input();
  op.give(x);
  if (op.wants(1)) op.give(op.filled(op.opset() < 10 ? op.dtype(x) : DType::boolean, op.shape(x), 1));
}

constexpr Lowering kLowerings[] = {
    {"Celu", 1, 1, celu},
    {"Clip", 1, 3, clip},
    {"Dropout", 1, 3, dropout, Takes::elements},
    {"Elu", 1, 1, [](Operation& op) { op.give(scaled_elu(op, op.input(), op.attributes.real("alpha", 1))); }},
    {"GeGLU", 2, 2, gated<gelu>},
    {"Gelu", 1, 1, [](Operation& op) { op.give(gelu(op)); }},
    {"HardSigmoid", 1, 1, hard_sigmoid},
    {"HardSwish", 1, 1, elementwise<Op::hard_swish>},
    {"LeakyRelu", 1, 1,
     [](Operation& op) { op.give(op.apply(Op::prelu, op.input(), op.attributes.real("alpha", 0.01F))); }},
    {"LogSoftmax", 1, 1, log_softmax},
    {"Mish", 1, 1, unary<mish>},
    {"PRelu", 2, 2, prelu},
    {"Relu", 1, 1, [](Operation& op) { op.give(op.clamp(op.input(), 0, kInfinity)); }},
    {"Selu", 1, 1, selu},
    {"Shrink", 1, 1, shrink},
    {"Sigmoid", 1, 1, elementwise<Op::sigmoid>},
    {"Softmax", 1, 1, softmax},
    {"Softplus", 1, 1, unary<softplus>},
    {"Softsign", 1, 1, unary<softsign>},
    {"SwiGLU", 2, 2, gated<swish>},
    {"Swish", 1, 1, [](Operation& op) { op.give(swish(op)); }},
    {"Tanh", 1, 1, elementwise<Op::tanh>},
    {"ThresholdedRelu", 1, 1, thresholded_relu},
};

}  // namespace

Lowerings activation_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
