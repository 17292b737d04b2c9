// Which nodes the shaders can compute.
#pragma once

#include <optional>

#include "offload/scene.h"

namespace kiln::vulkan {

/// Nothing if they can, and an empty reason if they take no node of its kind.
std::optional<std::string> why_not_on_device(const Scene& scene, const Node& node);

/// How many values or products go into one element of a static node's result.
int64_t terms_of(const Graph& graph, const Node& node);

}  // namespace kiln::vulkan
