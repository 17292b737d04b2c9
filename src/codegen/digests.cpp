#include "codegen/digests.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/SHA256.h>

namespace kiln::codegen {

std::string blake3(std::string_view content) {
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(content)), /*LowerCase=*/true);
}

std::string sha256(std::string_view content) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(content)), /*LowerCase=*/true);
}

}  // namespace kiln::codegen
