#pragma once

#include "codegen/descriptor.h"
#include "codegen/user_code.h"

namespace kiln::codegen {

/// Links a library in this process and returns the file's contents in pieces. `kernel_objects` are those of the
/// plans' kernels. `file_name` is what a shared library calls itself.
std::vector<Bytes> link_library(std::span<const Plan> plans, const Interface& interface,
                                std::span<const std::string> kernel_objects, const Bytes& weights,
                                std::span<const UserFile> user_files, const std::string& file_name);

}  // namespace kiln::codegen
