#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

/// Moves each operator behind those that compute its operands, and otherwise keeps their order. Operators that may
/// use a variable never pass each other. Throws if a tensor is computed twice, never, or from itself.
void put_in_order(Block& block);

}  // namespace kiln::tosa
