#include "codegen/digests.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/SHA256.h>

#include "support/parallel.h"

namespace kiln::codegen {

std::string content_digest(std::string_view content) {
  constexpr size_t kPartBytes = size_t{4} << 20;
  std::vector<llvm::BLAKE3Result<>> parts(content.size() / kPartBytes + 1);
  parallel_for(parts.size(), [&](size_t i) {
    parts[i] = llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(content.substr(i * kPartBytes, kPartBytes)));
  });
  llvm::BLAKE3 whole;
  for (const auto& part : parts) whole.update(part);
  return llvm::toHex(whole.final(), /*LowerCase=*/true);
}

std::string sha256(std::string_view content) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(content)), /*LowerCase=*/true);
}

}  // namespace kiln::codegen
