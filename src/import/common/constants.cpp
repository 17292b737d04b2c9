#include "import/common/constants.h"

#include <map>

#include "interpret/interpreter.h"
#include "interpret/symbolic.h"
#include "ir/symbols.h"

namespace kiln {
namespace {

bool is_evaluable(const Graph& graph, const Node* node) {
  if (node == nullptr || node->op == Op::custom) return false;
  if (family_of(node->op) == Family::state || family_of(node->op) == Family::control) return false;
  Symbols symbols;
  collect_symbols(graph, *node, symbols);
  return symbols.empty();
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
    // A static extent is a constant, even if it is taken from a shape that is not.
    if (const std::optional<Shape> dims = symbolic.all_elements(next); dims && is_static(*dims)) {
      known[next] = Tensor::of_integers(graph.type(next).dtype, graph.type(next).extents(), to_extents(*dims));
      continue;
    }
    const Node* node = graph.producer(next);
    if (!is_evaluable(graph, node)) return std::nullopt;
    if (ancestors.emplace(next, node).second) pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  for (const auto& [ancestor, node] : ancestors) {
    Tensors operands;
    for (const Value input : node->inputs) operands.push_back(known.at(input));
    known[ancestor] = evaluate_node(*node, operands)[ancestor.id - node->output().id];
  }
  return known.at(value);
}

}  // namespace kiln
