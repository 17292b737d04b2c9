#pragma once

#include <optional>
#include <string>

#include "ir/module.h"

namespace kiln {

/// Why a valid node cannot become kernels, with the remedy; or nothing if it can.
std::optional<std::string> why_not_compilable(const Graph& graph, const Node& node);

/// Why the function needs the dynamic executor, with what would spare it that; or nothing if it does not.
std::optional<std::string> why_not_static(const Module& module, const Function& function);

}  // namespace kiln
