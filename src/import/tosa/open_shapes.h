#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

/// Converters leave an extent such as the batch as -1. Works those out from the block's inputs, whose shapes must be
/// known. What does not add up stays open, for the validator to name.
void settle_open_shapes(Block& block);

}  // namespace kiln::tosa
