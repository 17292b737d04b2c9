#pragma once

#include <span>

#include "ir/graph.h"

namespace kiln {

constexpr int64_t kMaxRank = 16;
constexpr int64_t kMaxTensorBytes = int64_t{1} << 36;

/// Throws unless the extents are non-negative and within the limits above.
void check_type(const Type& type);

/// The types of a node's results. Throws, saying why, if the node cannot take these operands.
std::vector<Type> infer_types(const Node& node, std::span<const Type> operands);

/// The shape that two shapes of equal rank broadcast to.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The distance that a window covers along `axis`, with its dilation.
int64_t window_span(const WindowAttrs& window, int axis);

}  // namespace kiln
