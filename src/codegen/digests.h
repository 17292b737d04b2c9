// Cryptographic digests, as hexadecimal digits. They are here because LLVM supplies them.
#pragma once

#include <string>
#include <string_view>

namespace kiln::codegen {

/// BLAKE3 of the BLAKE3 of each part, so that threads can share a whole model. Only for comparing with its own results.
std::string content_digest(std::string_view content);
std::string sha256(std::string_view content);

}  // namespace kiln::codegen
