#pragma once

#include "offload/backend.h"

namespace kiln::vulkan {

/// The partition as a module of its own that is ready for planning. It holds the constants, with indices as int32.
Module extract(const Scene& scene, const Partition& partition);

}  // namespace kiln::vulkan
