#pragma once

#include <span>

#include "ir/graph.h"

namespace kiln {

/// `infer_types` for the operators of Family::routine.
std::vector<Type> infer_routine(const Node& node, std::span<const Type> operands);

}  // namespace kiln
