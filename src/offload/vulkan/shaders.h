// A compute shader for a kernel of a device plan, with its shapes compiled in.
#pragma once

#include <span>

#include "kernel/kernel.h"

namespace kiln::vulkan {

/// Where an operand starts.
struct Place {
  int binding;
  /// In elements. The first operands' offsets are pushed at dispatch, so the text depends only on their alignment.
  int32_t offset;
};

struct Shader {
  std::string source;  ///< GLSL.
  int64_t groups;      ///< The workgroups that it needs. Any further ones do nothing.
};

Shader write_shader(const Kernel& kernel, std::span<const Place> places);

}  // namespace kiln::vulkan
