#pragma once

#include "ir/graph.h"

// What values an integer tensor can hold. TOSA computes in int32, so a wider type is legal only where it is not needed,
// and a narrower one has to wrap only where it can overflow.

namespace kiln::tosa {

Interval range_of(DType dtype);
inline bool lies_in(Interval inner, Interval outer) { return outer.low <= inner.low && inner.high <= outer.high; }

/// The range of the node's first result as if its type had no limits. `ranges` holds its operands', by value id.
Interval unwrapped_range(const kiln::Graph& graph, const Node& node, std::span<const Interval> ranges);

/// By value id, the magnitude that an int64 cannot exceed without making some index bad, which TOSA leaves undefined.
std::vector<double> index_bounds(const kiln::Graph& graph);

}  // namespace kiln::tosa
