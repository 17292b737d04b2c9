#include "import/common/constants.h"

#include <cmath>
#include <map>

#include "interpret/cost.h"
#include "interpret/interpreter.h"
#include "interpret/symbolic.h"
#include "ir/limits.h"
#include "ir/symbols.h"

namespace kiln {
namespace {

/// Importers ask about many values, and nearly every search would otherwise lead back to the graph's input.
constexpr int kLongestWayBack = 512;

bool is_evaluable(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op == Op::custom) return false;
  if (family_of(node->op) == Family::state || family_of(node->op) == Family::control) return false;
  Symbols symbols;
  collect_symbols(graph, *node, symbols);
  return symbols.empty();
}

/// Pays for computing the nodes, unless that is out of proportion to the constants among them or to the file.
bool afford(const Graph& graph, const std::map<Value, const Node*>& nodes) {
  double steps = 0;
  double given = 0;
  for (const auto& [value, node] : nodes) {
    (node->op == Op::constant ? given : steps) +=
        interpreting_steps(*node, graph.types(node->inputs), graph.types(node->outputs));
  }
  return steps <= most_folding_steps(given) && ConstantBudget::try_to_spend(steps);
}

}  // namespace

std::optional<Tensor> evaluate_constant(const Graph& graph, Value value) {
  if (const Tensor* constant = graph.constant(value)) return *constant;
  SymbolicEvaluator symbolic(graph);
  std::map<Value, Tensor> known;
  std::map<Value, const Node*> ancestors;
  for (std::vector<std::pair<Value, int>> pending = {{value, 0}}; !pending.empty();) {
    const auto [next, distance] = pending.back();
    pending.pop_back();
    // A static extent is a constant, even if it is taken from a shape that is not.
    if (const std::optional<Shape> dims = symbolic.all_elements(next); dims && is_static(*dims)) {
      known[next] = Tensor::of_integers(graph.type(next).dtype, graph.type(next).extents(), to_extents(*dims));
      continue;
    }
    const Node* node = graph.producer(next);
    if (distance > kLongestWayBack || !is_evaluable(graph, node)) return std::nullopt;
    if (!ancestors.emplace(next, node).second) continue;
    if (!SymbolicBudget::try_to_visit(ancestors.size())) return std::nullopt;
    for (const Value input : node->inputs) pending.emplace_back(input, distance + 1);
  }
  if (!afford(graph, ancestors)) return std::nullopt;
  const ConstantBudget paid(INFINITY);
  for (const auto& [ancestor, node] : ancestors) {
    Tensors operands;
    for (const Value input : node->inputs) operands.push_back(known.at(input));
    known[ancestor] = evaluate_node(*node, operands)[ancestor.id - node->output().id];
  }
  return known.at(value);
}

}  // namespace kiln
