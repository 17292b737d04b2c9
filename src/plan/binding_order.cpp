#include "plan/binding_order.h"

#include <algorithm>

#include "ir/symbols.h"

namespace kiln {

BindingOrder::BindingOrder(const Graph& graph) {
  size_t defined = 0;
  for (const Node& node : graph.nodes()) {
    if (!node.outputs.empty()) defined = node.outputs.back().id + 1;
    const Symbols bound = symbols_bound_by(graph, node);
    if (bound.empty()) continue;
    starts_.push_back(defined);
    for (const std::string& symbol : bound) stages_[symbol] = starts_.size();
  }
}

size_t BindingOrder::stage_of(const Shape& dims) const {
  if (starts_.empty()) return 0;
  Symbols symbols;
  collect_symbols(dims, symbols);
  size_t stage = 0;
  for (const std::string& symbol : symbols) {
    if (const auto found = stages_.find(symbol); found != stages_.end()) stage = std::max(stage, found->second);
  }
  return stage;
}

size_t BindingOrder::stage_at(Value value) const {
  return std::ranges::upper_bound(starts_, size_t{value.id}) - starts_.begin();
}

}  // namespace kiln
