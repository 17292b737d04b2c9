#include "import/common/constants.h"

#include <map>

#include "interpret/cost.h"
#include "interpret/interpreter.h"
#include "interpret/symbolic.h"
#include "ir/limits.h"
#include "ir/symbols.h"

namespace kiln {
namespace {

/// For looking at one node.
constexpr double kStepsPerNode = 32;

bool is_evaluable(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op == Op::custom) return false;
  if (family_of(node->op) == Family::state || family_of(node->op) == Family::control) return false;
  Symbols symbols;
  collect_symbols(graph, *node, symbols);
  return symbols.empty();
}

/// Pays for computing the nodes, unless that would be out of proportion to the constants among them.
bool afford(const Graph& graph, const std::map<Value, const Node*>& nodes) {
  double steps = 0;
  double given = 0;
  for (const auto& [value, node] : nodes) {
    (node->op == Op::constant ? given : steps) +=
        interpreting_steps(*node, graph.types(node->inputs), graph.types(node->outputs));
  }
  if (steps > most_folding_steps(given)) return false;
  ConstantBudget::spend(steps);
  return true;
}

}  // namespace

std::optional<Tensor> evaluate_constant(const Graph& graph, Value value) {
  if (const Tensor* constant = graph.constant(value)) return *constant;
  SymbolicEvaluator symbolic(graph);
  std::map<Value, Tensor> known;
  std::map<Value, const Node*> ancestors;
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    ConstantBudget::spend(kStepsPerNode);
    // A static extent is a constant, even if it is taken from a shape that is not.
    if (const std::optional<Shape> dims = symbolic.all_elements(next); dims && is_static(*dims)) {
      known[next] = Tensor::of_integers(graph.type(next).dtype, graph.type(next).extents(), to_extents(*dims));
      continue;
    }
    const Node* node = graph.producer(next);
    if (!is_evaluable(graph, node)) return std::nullopt;
    if (ancestors.emplace(next, node).second) pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  if (!afford(graph, ancestors)) return std::nullopt;
  for (const auto& [ancestor, node] : ancestors) {
    Tensors operands;
    for (const Value input : node->inputs) operands.push_back(known.at(input));
    known[ancestor] = evaluate_node(*node, operands)[ancestor.id - node->output().id];
  }
  return known.at(value);
}

}  // namespace kiln
