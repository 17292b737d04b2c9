#pragma once

#include "tosa/graph.h"

namespace kiln::tosa::mlir {

/// Respells each PAD of more than three axes as PADs of at most three, between RESHAPEs. LLVM 22 holds the length of a
/// PAD's list, two values an axis, to the level's highest rank, which the specification does not.
void narrow_pads(Block& block);

}  // namespace kiln::tosa::mlir
