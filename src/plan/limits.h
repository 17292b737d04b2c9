#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace kiln {

/// Why a valid node cannot become kernels, with the remedy; or nothing if it can.
std::optional<std::string> why_not_compilable(const Graph& graph, const Node& node);

}  // namespace kiln
