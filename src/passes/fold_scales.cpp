#include <algorithm>
#include <cmath>
#include <cstring>

#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// A finite float32 constant that varies along its last axis at most.
const Tensor* per_channel_constant(Rewriter& r, Value value) {
  const Tensor* tensor = r.graph().constant(value);
  if (tensor == nullptr || tensor->dtype() != DType::f32 || tensor->extents().empty()) return nullptr;
  if (tensor->size() != tensor->extents().back()) return nullptr;
  return std::ranges::all_of(tensor->reals(), [](double x) { return std::isfinite(x); }) ? tensor : nullptr;
}

const Node* sole_contraction(Rewriter& r, Value value) {
  const Node* node = r.graph().producer(value);
  if (node == nullptr || family_of(node->op) != Family::contraction) return nullptr;
  return r.graph().constant(node->inputs[1]) != nullptr ? r.sole_producer(value, node->op) : nullptr;
}

Tensor combine(Op op, const Tensor& a, const Tensor& b) { return evaluate_node({op}, {a, b})[0]; }

/// The interpreter would take most of a large model's compile time over this.
Tensor scale_along(const Tensor& weights, size_t axis, const std::vector<double>& factors) {
  TensorBuffer scaled(DType::f32, weights.extents());
  const int64_t run = product(std::span(weights.extents()).subspan(axis + 1));
  const std::byte* from = weights.bytes().data();
  std::byte* to = scaled.element(0);
  size_t channel = 0;
  for (int64_t start = 0, count = weights.size(); start < count; start += run) {
    const auto factor = static_cast<float>(factors[channel]);
    channel = channel + 1 < factors.size() ? channel + 1 : 0;
    for (int64_t i = start; i < start + run; ++i) {
      float weight = 0;
      std::memcpy(&weight, from + i * sizeof weight, sizeof weight);
      weight *= factor;
      std::memcpy(to + i * sizeof weight, &weight, sizeof weight);
    }
  }
  return std::move(scaled).finish();
}

Value scaled_contraction(Rewriter& r, const Node& contraction, const Tensor& factors) {
  const Tensor& weights = *r.graph().constant(contraction.inputs[1]);
  size_t channel_axis = 0;
  if (contraction.op == Op::matmul) {
    channel_axis = weights.extents().size() - (contraction.attrs<MatMulAttrs>().transposed_rhs ? 2 : 1);
  }
  const Value scaled = r.constant(scale_along(weights, channel_axis, factors.reals()));
  return r.emit(contraction.op, {contraction.inputs[0], scaled}, contraction.attributes);
}

std::optional<Value> fold(Rewriter& r, const Node& node) {
  if (node.op != Op::add && node.op != Op::mul) return std::nullopt;
  const Tensor* constant = per_channel_constant(r, node.inputs[1]);
  if (constant == nullptr || r.type(node.inputs[0]) != r.result_type()) return std::nullopt;

  const Node* biased = r.sole_producer(node.inputs[0], Op::add);
  const Tensor* bias = biased != nullptr ? per_channel_constant(r, biased->inputs[1]) : nullptr;
  const Value product = bias != nullptr ? biased->inputs[0] : node.inputs[0];
  const Node* contraction = sole_contraction(r, product);
  if (contraction == nullptr || r.type(product) != r.result_type()) return std::nullopt;
  if (node.op == Op::add && bias == nullptr) return std::nullopt;

  r.absorb(*contraction);
  if (bias != nullptr) r.absorb(*biased);
  const Value scaled = node.op == Op::mul ? scaled_contraction(r, *contraction, *constant) : product;
  return bias != nullptr ? r.apply(Op::add, {scaled, r.constant(combine(node.op, *bias, *constant))}) : scaled;
}

}  // namespace

Graph fold_scales(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace kiln
