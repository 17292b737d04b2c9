#pragma once

#include "ir/graph.h"

namespace kiln {

/// Whether every element of `value` is sure to be within the range of the integer type `dtype`, and so is no NaN.
bool always_fits(const Graph& graph, Value value, DType dtype);

}  // namespace kiln
