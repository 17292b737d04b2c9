// A kernel may have dozens of operands, but a shader is sure of only four bindings of 128 MiB. So each binding is a
// window onto several tensors.
#pragma once

#include <span>
#include <vector>

#include "runtime/vulkan_description.h"

namespace kiln::vulkan {

using runtime::vulkan::Window;

/// At most four windows such that each tensor lies within one: one for each memory, and more while one is too wide.
std::vector<Window> choose_windows(std::span<const Window> tensors);

bool contains(const Window& window, const Window& tensor);

}  // namespace kiln::vulkan
