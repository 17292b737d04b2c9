#pragma once

#include "offload/backend.h"

namespace kiln::vulkan {

/// Plans the partition, compiles its shaders, and writes what runtime/vulkan_description.h lays out.
Described describe_partition(const Scene& scene, const Partition& partition);

}  // namespace kiln::vulkan
