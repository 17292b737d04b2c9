#pragma once

#include <string_view>

namespace kiln::vulkan {

/// GLSL for the operators whose built-in forms are too coarse, or undefined for some operands. Each is named
/// `kiln_` and its operator, and works on vec4.
std::string_view math_functions();

}  // namespace kiln::vulkan
