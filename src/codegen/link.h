#pragma once

#include "codegen/user_code.h"

namespace kiln::codegen {

enum class LibraryKind : uint8_t { shared, archive, object };

/// What a library is linked from, whatever its name and kind.
struct LinkInputs {
  Arch arch;
  std::string descriptor{};
  std::vector<std::string> kernel_objects{};
  Bytes weights{};
  bool opens_libraries = false;
  bool opens_shim = false;  ///< One of them may lie beside it.
  std::set<std::string> user_functions{};
  std::vector<UserFile> user_files{};
};

/// Links a library in this process and returns the file's contents in pieces. `prefix` starts its C names, and
/// `file_name` is what a shared library calls itself.
std::vector<Bytes> link_library(const LinkInputs& inputs, LibraryKind kind, const std::string& prefix,
                                const std::string& file_name);

}  // namespace kiln::codegen
