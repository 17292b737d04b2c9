#pragma once

#include "ir/graph.h"

namespace kiln {

/// Nodes that run as one kernel. Only the last node's result is used outside the group.
struct Group {
  std::vector<const Node*> nodes{};
  /// The one contraction, pool or reduction, if any. The other nodes are elementwise, or gathers.
  const Node* anchor = nullptr;
  /// There is no anchor, but any number of reductions along the last axis. See row_groups.h.
  bool by_rows = false;
  /// If any, the nodes are those of these groups, which run as one chain.
  std::vector<Group> stages{};

  const Node& root() const { return *nodes.back(); }
};

/// Whether a kernel computes the node, as opposed to its being a matter of addresses.
bool is_computed(const Node& node);

/// Puts every node in one group, and orders the groups so that they can run. Nodes that are not computed stay
/// alone, as all do unless `enabled`.
std::vector<Group> fuse(const Graph& graph, bool enabled);

}  // namespace kiln
