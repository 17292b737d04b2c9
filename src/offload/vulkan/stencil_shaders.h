// A stencil's weights are vectors of four channels, and those of one such panel follow each other as [tap y, tap x,
// depth]. So a panel's address is that of its first channel, and term k lies 4 k further on.
#pragma once

#include "offload/vulkan/shader_writer.h"

namespace kiln::vulkan {

Shader write_contraction(ShaderWriter writer, const Stencil& stencil);

/// Depthwise convolution and pooling.
Shader write_window(ShaderWriter writer, const Stencil& stencil);

/// Whether the tap that is `reach` inputs on from the window's start at `position` lies within the input.
inline std::string is_inside(const WindowAxis& axis, const std::string& position, const std::string& reach) {
  return fmt::format("uint({} * {} + {} - {}) < {}u", position, axis.stride, reach, axis.pad.constant(),
                     axis.input_extent.constant());
}

}  // namespace kiln::vulkan
