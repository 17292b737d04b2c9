#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"

namespace kiln {

/// Finds the reductions along a last axis that have elementwise work on both sides, or before them: softmax and the
/// norms, however they are spelled. The result leads from each node of such a group to the group's last node.
///
/// `anchors_behind` is by value id. Work that can go into the epilogue of a contraction or a pool is left for that.
std::map<const Node*, const Node*> find_row_groups(const Graph& graph, const std::vector<const Node*>& anchors_behind);

}  // namespace kiln
