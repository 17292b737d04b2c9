#pragma once

#include <string_view>

#include "support/files.h"
#include "target/features.h"

namespace kiln::codegen {

/// Writes an ELF object in which the hidden `symbol` names `weights`, read-only. They never pass through LLVM.
void write_weights_object(const Path& path, Arch arch, std::string_view symbol, const Bytes& weights);

}  // namespace kiln::codegen
