// Weights pass neither through LLVM nor through the linker. It only leaves room for them, which is filled afterwards.
#pragma once

#include <string_view>
#include <vector>

#include "support/files.h"
#include "target/features.h"

namespace kiln::codegen {

/// Puts that room last in a shared library, as a segment of its own.
constexpr std::string_view kWeightsScript = "SECTIONS { .weights : { *(*.kiln_weights) } } INSERT AFTER .bss;";

/// An ELF object in which the hidden `symbol` names `size` read-only bytes that the file does not hold.
std::string weights_object(Arch arch, std::string_view symbol, size_t size);

/// The pieces, in order, of a linked file with the weights in their room.
std::vector<Bytes> fill_in_weights(const Bytes& linked, const Bytes& weights);

}  // namespace kiln::codegen
