#include "offload/scene.h"

#include <ranges>

#include "ir/symbols.h"

namespace kiln {

Scene::Scene(const Graph& whole, const std::vector<Source>& operators)
    : graph(whole),
      sources(operators),
      uses(whole.use_counts()),
      is_fixed(whole.value_count()),
      decides_integer(whole.value_count()) {
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::constant) is_fixed[node.output().id] = true;
    if (family_of(node.op) != Family::view || !is_fixed[node.inputs[0].id]) continue;
    Symbols symbols;
    collect_symbols(graph, node, symbols);
    is_fixed[node.output().id] = symbols.empty();
  }
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.outputs.size() != 1 || family_of(node.op) == Family::contraction) continue;
    const bool casts = (node.op == Op::cast || node.op == Op::bitcast) && is_integer(graph.type(node.output()).dtype);
    if (!casts && !decides_integer[node.output().id]) continue;
    for (const Value input : node.inputs) {
      if (!is_integer(graph.type(input).dtype)) decides_integer[input.id] = true;
    }
  }
}

}  // namespace kiln
