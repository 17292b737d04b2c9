#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace kiln {

class Rewriter;

/// Sees one node whose inputs are already values of the new graph. It emits a replacement and returns it, or
/// returns nothing to keep the node.
using Rule = std::function<std::optional<Value>(Rewriter&, const Node&)>;

/// The same for a node with any number of results. Its regions have been rewritten already.
using ManyRule = std::function<std::optional<Values>(Rewriter&, const Node&)>;

/// A copy of `graph` and its regions with `rule` applied to each node that has one result. Names and provenance
/// carry over to replacements. Nodes that lose their last use stay, for `remove_dead_code`. Either rule may be empty.
Graph rewrite(const Graph& graph, const Rule& rule, const ManyRule& many_rule = {});

class Rewriter : public Builder {
 public:
  using Builder::Builder;

  /// The node being rewritten as it stands in the old graph, and its type.
  const Graph& old_graph() const { return *old_graph_; }
  const Node& old_node() const { return *old_node_; }
  const Type& result_type() const { return old_graph_->type(old_node_->output()); }

  /// What an earlier value of the old graph has become.
  Value replacement(Value old) const { return replacements_[old.id]; }

  /// The `op` node that makes `value`, if nothing but the node being rewritten needs it.
  const Node* sole_producer(Value value, Op op);

  /// Adds the provenance of a node whose work the replacement takes over.
  void absorb(const Node& node) { set_provenance(merged(provenance(), node.provenance)); }

 private:
  friend Graph rewrite(const Graph& graph, const Rule& rule, const ManyRule& many_rule);

  const Graph* old_graph_ = nullptr;
  const Node* old_node_ = nullptr;
  Values replacements_;
  std::vector<int> uses_;  // By new value: the uses of the old values that it stands for.
};

}  // namespace kiln
