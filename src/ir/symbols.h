#pragma once

#include "ir/graph.h"

// Where symbols get their values. One is bound by a function's input, by `bind_extents`, or by a control node whose
// values change shape, and is then known to all that follows in the graph, regions included.

namespace kiln {

/// An axis of a control node's result whose extent is a symbol that the node binds.
struct BoundAxis {
  size_t result;
  size_t axis;
  std::string symbol;
};

std::vector<BoundAxis> bound_axes(const Graph& graph, const Node& control);
Symbols symbols_bound_by(const Graph& graph, const Node& node);

void collect_symbols(const Shape& shape, Symbols& symbols);
/// Those in the node's attributes and results, and everywhere in its regions.
void collect_symbols(const Graph& graph, const Node& node, Symbols& symbols);

/// Whether the node, or one in its regions, writes state or may fail the run on purpose.
bool has_effect(const Node& node);

}  // namespace kiln
