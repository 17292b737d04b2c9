#include <limits>

#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"

namespace kiln::tflite {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Op Kind>
void unary(Operator& op) {
  op.set_output(op.apply(Kind, {op.input()}));
}

void clamp(Operator& op, double low, double high) { op.set_output(op.clamp(op.input(), low, high)); }

void lower_softmax(Operator& op, Op kind, double beta) {
  const Value x = op.apply(Op::mul, op.input(), beta);
  op.set_output(op.emit(kind, {x}, AxesAttrs{{normalize_axis(-1, op.rank(x))}}));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"ELU", 1, none, unary<Op::elu>},
    {"GELU", 1, gelu,
     [](Operator& op) { op.set_output(op.apply(op.options.flag(0) ? Op::gelu_tanh : Op::gelu, {op.input()})); }},
    {"HARD_SWISH", 1, none, unary<Op::hard_swish>},
    {"LEAKY_RELU", 1, leaky_relu,
     [](Operator& op) { op.set_output(op.apply(Op::prelu, op.input(), op.options.real(0))); }},
    {"LOGISTIC", 1, none, unary<Op::sigmoid>},
    {"LOG_SOFTMAX", 1, none, [](Operator& op) { lower_softmax(op, Op::log_softmax, 1); }},
    {"PRELU", 2, none, [](Operator& op) { op.set_output(op.apply(Op::prelu, {op.input(0), op.input(1)})); }},
    {"RELU", 1, none, [](Operator& op) { clamp(op, 0, kInfinity); }},
    {"RELU6", 1, none, [](Operator& op) { clamp(op, 0, 6); }},
    {"RELU_0_TO_1", 1, none, [](Operator& op) { clamp(op, 0, 1); }},
    {"RELU_N1_TO_1", 1, none, [](Operator& op) { clamp(op, -1, 1); }},
    {"SOFTMAX", 1, softmax, [](Operator& op) { lower_softmax(op, Op::softmax, op.options.real(0)); }},
    {"TANH", 1, none, unary<Op::tanh>},
};

}  // namespace

Lowerings activation_lowerings() { return kLowerings; }

Value activate(Operator& op, Value x, int slot) {
  const auto [low, high] = op.activation_bounds(slot);
  return low == -kInfinity ? x : op.clamp(x, low, high);
}

}  // namespace kiln::tflite
