#include <algorithm>

#include "interpret/cost.h"
#include "interpret/interpreter.h"
#include "interpret/symbolic.h"
#include "ir/limits.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// A result may outgrow its operands up to this many elements. Beyond it, computing is cheaper than storing.
constexpr int64_t kLargestExpansion = 16384;

/// Weights are packed from a view, so a transposed copy of this many would only cost time and memory.
constexpr int64_t kFewestWeightsLeftInPlace = int64_t{1} << 22;

bool transposes_many_weights(const Graph& graph, const Node& node) {
  const Type& type = graph.type(node.output());
  if (node.op != Op::transpose || type.dtype != DType::f32 ||
      element_count(type.shape).constant() < kFewestWeightsLeftInPlace)
    return false;
  return std::ranges::all_of(graph.nodes(), [&](const Node& reader) {
    return std::ranges::count(reader.inputs, node.output()) == 0 || reader.op == Op::matmul;
  });
}

double count_constant_elements(const Graph& graph) {
  double count = 0;
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::constant) count += static_cast<double>(node.attrs<ConstantAttrs>().value.size());
    for (const Graph& region : node.regions) count += count_constant_elements(region);
  }
  return count;
}

std::optional<Value> fold(Rewriter& rewriter, const Node& node, double& steps_left) {
  const Family family = family_of(node.op);
  if (family == Family::constant || family == Family::state || family == Family::control) return std::nullopt;
  if (!is_static(rewriter.result_type().shape)) return std::nullopt;

  Tensors operands;
  int64_t operand_elements = 0;
  for (const Value input : node.inputs) {
    const Tensor* constant = rewriter.graph().constant(input);
    if (constant == nullptr) return std::nullopt;
    operands.push_back(*constant);
    operand_elements += constant->size();
  }
  const int64_t result_elements = element_count(rewriter.result_type().shape).constant();
  if (result_elements > operand_elements + kLargestExpansion) return std::nullopt;
  if (transposes_many_weights(rewriter.old_graph(), rewriter.old_node())) return std::nullopt;
  const double steps = interpreting_steps(node, rewriter.graph().types(node.inputs), {&rewriter.result_type(), 1});
  if (steps > steps_left) return std::nullopt;
  steps_left -= steps;
  try {
    return rewriter.constant(evaluate_node(node, operands)[0]);
  } catch (const Error&) {
    return std::nullopt;  // A bad index, say: it is reported, with its node, only if the node is ever needed.
  }
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  std::map<const Graph*, SymbolicEvaluator> evaluators;
  double steps_left = most_folding_steps(count_constant_elements(graph));
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Value> {
    if (const std::optional<Value> folded = fold(rewriter, node, steps_left); folded || node.op == Op::constant)
      return folded;
    // The static extents of a shape that is not.
    SymbolicEvaluator& evaluator = evaluators.try_emplace(&rewriter.old_graph(), rewriter.old_graph()).first->second;
    const std::optional<Shape> dims = evaluator.all_elements(rewriter.old_node().output());
    if (!dims || !is_static(*dims) || !node.regions.empty()) return std::nullopt;
    const Type& type = rewriter.result_type();
    return rewriter.constant(Tensor::of_integers(type.dtype, type.extents(), to_extents(*dims)));
  });
}

}  // namespace kiln
