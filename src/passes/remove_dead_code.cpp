#include <algorithm>
#include <ranges>

#include "ir/symbols.h"
#include "passes/passes.h"

namespace kiln {
namespace {

using Mask = std::vector<bool>;

template <class T>
std::vector<T> kept(const std::vector<T>& items, const Mask& mask) {
  std::vector<T> result;
  for (size_t i = 0; i < items.size(); ++i) {
    if (mask[i]) result.push_back(items[i]);
  }
  return result;
}

bool shares_any(const Symbols& few, const Symbols& many) {
  return std::ranges::any_of(few, [&](const std::string& symbol) { return many.contains(symbol); });
}

/// What is left of a graph when only some of its outputs are wanted.
class LiveGraph {
 public:
  LiveGraph(const Graph& graph, Values outputs)
      : graph_(graph), outputs_(std::move(outputs)), needed_(graph.value_count()) {
    for (const Value output : outputs_) need(output);
    for (const Node& node : std::views::reverse(graph.nodes())) {
      const bool is_live = std::ranges::any_of(node.outputs, [&](Value value) { return needed_[value.id]; }) ||
                           has_effect(node) || shares_any(symbols_bound_by(graph, node), symbols_);
      if (!is_live) continue;
      if (node.regions.empty()) {
        collect_symbols(graph, node, symbols_);
      } else {
        trimmed_.push_back(trim(node));
      }
      live_.push_back(&node);
      for (const Value input : (node.regions.empty() ? node : trimmed_.back()).inputs) need(input);
    }
  }

  bool needs_input(size_t index) const { return needed_[graph_.inputs()[index].id]; }
  const Symbols& symbols() const { return symbols_; }

  Graph build(const Mask& inputs) && {
    Graph result;
    Values replacements(graph_.value_count());
    const auto replace = [&](Value old, Value fresh) {
      replacements[old.id] = fresh;
      result.set_name(fresh, graph_.name(old));
    };
    const auto replaced = [&](Values values) {
      for (Value& value : values) value = replacements[value.id];
      return values;
    };
    for (const Value input : kept(graph_.inputs(), inputs)) replace(input, result.add_input(graph_.type(input)));
    auto trimmed = trimmed_.rbegin();
    for (const Node* old : std::views::reverse(live_)) {
      Node node = old->regions.empty() ? Node(*old) : std::move(*trimmed++);
      const Values old_outputs = node.outputs;
      node.inputs = replaced(std::move(node.inputs));
      const Values& outputs = result.add_node(std::move(node)).outputs;
      for (size_t i = 0; i < outputs.size(); ++i) replace(old_outputs[i], outputs[i]);
    }
    result.set_outputs(replaced(outputs_));
    return result;
  }

 private:
  void need(Value value) {
    needed_[value.id] = true;
    collect_symbols(graph_.type(value).shape, symbols_);
  }

  /// A control node without the operands and results that nothing needs.
  Node trim(const Node& node) {
    const bool is_loop = node.op == Op::while_loop;
    const Graph& first = node.regions[0];
    const Graph& second = node.regions[1];
    Mask results;
    for (const Value output : node.outputs) results.push_back(needed_[output.id]);
    const std::vector<BoundAxis> axes = bound_axes(graph_, node);
    while (true) {
      for (const BoundAxis& axis : axes) results[axis.result] = results[axis.result] || symbols_.contains(axis.symbol);
      LiveGraph one(first, is_loop ? first.outputs() : kept(first.outputs(), results));
      LiveGraph other(second, kept(second.outputs(), results));
      for (const LiveGraph* region : {&one, &other})
        symbols_.insert(region->symbols().begin(), region->symbols().end());
      Mask inputs(first.inputs().size());
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = one.needs_input(i) || other.needs_input(i) || (is_loop && results[i]);
      // What one pass reads, the pass before has to compute.
      for (const BoundAxis& axis : is_loop ? axes : std::vector<BoundAxis>{})
        inputs[axis.result] = inputs[axis.result] || symbols_.contains(axis.symbol);
      const auto adds_work = [&](size_t i) {
        return inputs[i] && !results[i] && second.outputs()[i] != second.inputs()[i];
      };
      if (is_loop && std::ranges::any_of(iota(std::ssize(inputs)), adds_work)) {
        results = inputs;
        continue;
      }
      if (is_loop) other.outputs_ = kept(second.outputs(), results = inputs);

      Node trimmed{node.op, {}, node.attributes, {}, node.provenance, kept(node.outputs, results)};
      trimmed.regions.push_back(std::move(one).build(inputs));
      trimmed.regions.push_back(std::move(other).build(inputs));
      if (!is_loop) {
        inputs.insert(inputs.begin(), true);
        trimmed.attributes = BranchAttrs{graph_.types(trimmed.outputs)};
      }
      trimmed.inputs = kept(node.inputs, inputs);
      return trimmed;
    }
  }

  const Graph& graph_;
  Values outputs_;
  Mask needed_;
  Symbols symbols_;
  std::vector<const Node*> live_;  // Last first.
  std::vector<Node> trimmed_;      // What is left of those that have regions, with the old graph's values.
};

}  // namespace

Graph remove_dead_code(const Graph& graph) {
  return LiveGraph(graph, graph.outputs()).build(Mask(graph.inputs().size(), true));
}

}  // namespace kiln
