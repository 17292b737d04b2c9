#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::vulkan {

/// From a compute shader in GLSL, for Vulkan 1.1. Any thread may call it.
std::vector<uint32_t> compile_to_spirv(const std::string& source);

}  // namespace kiln::vulkan
