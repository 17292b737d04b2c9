#pragma once

#include <optional>

#include "ir/graph.h"

namespace kiln {

/// The value's contents, if they follow from constants alone. Exporters compute shapes and axes that way.
std::optional<Tensor> evaluate_constant(const Graph& graph, Value value);

}  // namespace kiln
