// Files that the build makes from runtime/ and include/, and compiles into libkiln (cmake/Runtime.cmake).
#pragma once

#include <string_view>

namespace kiln::codegen {

/// "executor.bc", "routines.bc", "vulkan.bc", "runner" or a stub such as "libc.so" after an architecture's name and a
/// hyphen; or "kiln_runtime.h". Empty if there is no such file.
std::string_view embedded_file(std::string_view name);

}  // namespace kiln::codegen
