#pragma once

#include "ir/graph.h"

namespace kiln {

/// About how long the interpreter takes over a node with static shapes, in the steps of ir/limits.h.
double interpreting_steps(const Node& node, std::span<const Type> operands, std::span<const Type> results);

}  // namespace kiln
