#include "passes/rewriter.h"

#include <algorithm>

namespace kiln {

const Node* Rewriter::sole_producer(Value value, Op op) {
  return value.id >= uses_.size() || uses_[value.id] <= 1 ? graph().producer(value, op) : nullptr;
}

Graph rewrite(const Graph& graph, const Rule& rule, const ManyRule& many_rule) {
  Graph result;
  Rewriter rewriter(result);
  const std::vector<int> old_uses = graph.use_counts();
  Values& replacements = rewriter.replacements_;
  replacements.resize(graph.value_count());
  rewriter.old_graph_ = &graph;

  const auto replace = [&](Value old, Value fresh) {
    if (result.type(fresh) != graph.type(old)) internal_error("a rewrite changed a value's type");
    replacements[old.id] = fresh;
    if (result.name(fresh).empty()) result.set_name(fresh, graph.name(old));
    rewriter.uses_.resize(result.value_count());
    rewriter.uses_[fresh.id] += old_uses[old.id];
  };
  const auto replaced = [&](Values values) {
    for (Value& value : values) value = replacements[value.id];
    return values;
  };

  for (const Value input : graph.inputs()) replace(input, result.add_input(graph.type(input)));
  for (const Node& old : graph.nodes()) {
    Node node{old.op, replaced(old.inputs), old.attributes, {}, old.provenance};
    for (const Graph& region : old.regions) node.regions.push_back(rewrite(region, rule, many_rule));
    rewriter.old_node_ = &old;
    rewriter.set_provenance(old.provenance);
    if (rule && old.outputs.size() == 1) {
      if (const std::optional<Value> fresh = rule(rewriter, node)) {
        // A node that gives way to its own operand no longer uses it.
        if (std::ranges::count(node.inputs, *fresh) > 0) --rewriter.uses_[fresh->id];
        replace(old.output(), *fresh);
        continue;
      }
    }
    std::optional<Values> fresh = many_rule ? many_rule(rewriter, node) : std::nullopt;
    if (!fresh) fresh = result.add_node(std::move(node)).outputs;
    const Values& outputs = *fresh;
    for (size_t i = 0; i < outputs.size(); ++i) replace(old.outputs[i], outputs[i]);
  }
  result.set_outputs(replaced(graph.outputs()));
  return result;
}

}  // namespace kiln
