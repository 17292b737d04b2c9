#pragma once

#include "offload/backend.h"

namespace kiln::vulkan {

/// "vulkan", alone and with ":force", ":require" or both.
std::vector<const Backend*> backends();

}  // namespace kiln::vulkan
