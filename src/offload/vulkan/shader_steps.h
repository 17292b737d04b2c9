// A kernel's elementwise steps as GLSL, at the position that is in scope.
#pragma once

#include <map>

#include "offload/vulkan/shader_writer.h"

namespace kiln::vulkan {

/// The names of steps' values, by their indices.
using StepValues = std::map<int, std::string>;

/// Computes a step and whatever it needs that is not `known`. Returns the name of its value.
std::string write_step(ShaderWriter& writer, int step, StepValues known);

/// Computes all steps, with the core's result in the vector `accumulator`, and stores the last.
void write_epilogue(ShaderWriter& writer, const std::string& accumulator);

/// Two vectors of floats under add, mul, max or min.
std::string combined(Op combiner, const std::string& a, const std::string& b);

}  // namespace kiln::vulkan
