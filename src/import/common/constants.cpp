#include "import/common/constants.h"

#include <map>

#include "interpret/interpreter.h"

namespace kiln {

std::optional<Tensor> evaluate_constant(const Graph& graph, Value value) {
  std::map<Value, const Node*> ancestors;
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    const Node* node = graph.producer(next);
    if (node == nullptr || family_of(node->op) == Family::state || family_of(node->op) == Family::control) {
      return std::nullopt;
    }
    if (ancestors.emplace(next, node).second) pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }

  std::map<Value, Tensor> known;
  for (const auto& [ancestor, node] : ancestors) {
    Tensors operands;
    for (const Value input : node->inputs) operands.push_back(known.at(input));
    known[ancestor] = evaluate_node(*node, operands)[ancestor.id - node->output().id];
  }
  return known.at(value);
}

}  // namespace kiln
