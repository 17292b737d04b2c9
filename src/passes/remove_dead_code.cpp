#include <algorithm>
#include <ranges>

#include "passes/passes.h"

namespace kiln {
namespace {

bool writes_state(const Node& node) {
  return node.op == Op::write_state || std::ranges::any_of(node.regions, [](const Graph& region) {
           return std::ranges::any_of(region.nodes(), writes_state);
         });
}

std::vector<const Node*> live_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.value_count());
  for (const Value output : graph.outputs()) needed[output.id] = true;
  std::vector<const Node*> live;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, [&](Value v) { return needed[v.id]; }) && !writes_state(node)) continue;
    for (const Value input : node.inputs) needed[input.id] = true;
    live.push_back(&node);
  }
  std::ranges::reverse(live);
  return live;
}

}  // namespace

Graph remove_dead_code(const Graph& graph) {
  Graph result;
  Values replacements(graph.value_count());
  const auto replace = [&](Value old, Value fresh) {
    replacements[old.id] = fresh;
    result.set_name(fresh, graph.name(old));
  };
  const auto replaced = [&](Values values) {
    for (Value& value : values) value = replacements[value.id];
    return values;
  };

  for (const Value input : graph.inputs()) replace(input, result.add_input(graph.type(input)));
  for (const Node* old : live_nodes(graph)) {
    Node node{old->op, replaced(old->inputs), old->attributes, {}, old->provenance};
    for (const Graph& region : old->regions) node.regions.push_back(remove_dead_code(region));
    const Values outputs = result.add_node(std::move(node)).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) replace(old->outputs[i], outputs[i]);
  }
  result.set_outputs(replaced(graph.outputs()));
  return result;
}

}  // namespace kiln
