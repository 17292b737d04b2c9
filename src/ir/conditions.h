#pragma once

#include "ir/graph.h"

namespace kiln {

/// Something about extents that type inference had to leave for the run to check: no value may be negative.
struct Condition {
  Shape values;
  std::string failure;
};

/// All that must hold for the node to stay within its operands. Empty if its shapes are static.
std::vector<Condition> run_time_conditions(const Graph& graph, const Node& node);

}  // namespace kiln
