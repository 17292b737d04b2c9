// Cryptographic digests, as hexadecimal digits. They are here because LLVM supplies them.
#pragma once

#include <string>
#include <string_view>

namespace kiln::codegen {

/// Quick enough for whole models.
std::string blake3(std::string_view content);
std::string sha256(std::string_view content);

}  // namespace kiln::codegen
