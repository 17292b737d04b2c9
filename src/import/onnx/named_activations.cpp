#include "import/onnx/named_activations.h"

#include <algorithm>
#include <cmath>

#include "import/common/elementary.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

struct Parameters {
  std::optional<double> alpha{};
  std::optional<double> beta{};
};

struct Activation {
  std::string_view name;
  Parameters defaults;
  Value (*apply)(Builder& b, Value x, double alpha, double beta);
};

template <Op Function>
Value plain(Builder& b, Value x, double /*alpha*/, double /*beta*/) {
  return b.apply(Function, {x});
}

Value affine(Builder& b, Value x, double alpha, double beta) {
  return b.apply(Op::add, b.apply(Op::mul, x, alpha), beta);
}

Value clip(Builder& b, Value x, double low, double high) { return b.clamp(x, low, high); }

Value elu(Builder& b, Value x, double alpha, double /*beta*/) {
  return b.apply(Op::prelu, b.apply(Op::elu, {x}), alpha);
}

Value hard_sigmoid(Builder& b, Value x, double alpha, double beta) { return b.clamp(affine(b, x, alpha, beta), 0, 1); }

Value leaky_relu(Builder& b, Value x, double alpha, double /*beta*/) { return b.apply(Op::prelu, x, alpha); }

Value relu(Builder& b, Value x, double /*alpha*/, double /*beta*/) { return b.clamp(x, 0, INFINITY); }

Value scaled_tanh(Builder& b, Value x, double alpha, double beta) {
  return b.apply(Op::mul, b.apply(Op::tanh, {b.apply(Op::mul, x, beta)}), alpha);
}

Value selu(Builder& b, Value x, double alpha, double gamma) { return b.apply(Op::mul, elu(b, x, alpha, 0), gamma); }

Value soft_plus(Builder& b, Value x, double /*alpha*/, double /*beta*/) { return softplus(b, x); }

Value soft_sign(Builder& b, Value x, double /*alpha*/, double /*beta*/) {
  return b.apply(Op::div, {x, b.apply(Op::add, b.apply(Op::abs, {x}), 1)});
}

Value thresholded_relu(Builder& b, Value x, double alpha, double /*beta*/) {
  return b.apply(Op::select, {b.apply(Op::less_equal, x, alpha), b.scalar(b.dtype(x), 0), x});
}

constexpr Activation kActivations[] = {
    {"Affine", {1, 0}, affine},
    {"Clip", {-INFINITY, INFINITY}, clip},
    {"Elu", {1}, elu},
    {"HardSigmoid", {0.2, 0.5}, hard_sigmoid},
    {"HardSwish", {}, plain<Op::hard_swish>},
    {"LeakyRelu", {0.01}, leaky_relu},
    {"Relu", {}, relu},
    {"ScaledTanh", {1, 1}, scaled_tanh},
    {"Selu", {1.6732632423543772, 1.0507009873554805}, selu},
    {"Sigmoid", {}, plain<Op::sigmoid>},
    {"Softplus", {}, soft_plus},
    {"Softsign", {}, soft_sign},
    {"Tanh", {}, plain<Op::tanh>},
    {"ThresholdedRelu", {1}, thresholded_relu},
};

double take(std::deque<double>& given, std::optional<double> fallback) {
  if (!fallback || given.empty()) return fallback.value_or(0);
  const double first = given.front();
  given.pop_front();
  return first;
}

}  // namespace

Transform named_activation(Builder& b, std::string_view name, std::deque<double>& alphas, std::deque<double>& betas) {
  std::vector<std::string> names;
  for (const Activation& row : kActivations) {
    names.emplace_back(row.name);
    if (to_lower(row.name) != to_lower(name)) continue;
    return [&b, &row, alpha = take(alphas, row.defaults.alpha), beta = take(betas, row.defaults.beta)](Value x) {
      return row.apply(b, x, alpha, beta);
    };
  }
  unsupported("the activation {} is not known; {}", quote(name), suggest(name, names));
}

Value fused_activation(Operation& op, Value x, const std::vector<double>& parameters) {
  const std::string name = op.attributes.text("activation", "");
  if (name.empty()) return x;
  std::deque<double> remaining(parameters.begin(), parameters.end());
  return named_activation(op, name, remaining, remaining)(x);
}

}  // namespace kiln::onnx
