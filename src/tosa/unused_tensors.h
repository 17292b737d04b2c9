#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

/// Removes the tensors that neither an operator nor the block's inputs and outputs mention, and renumbers the rest.
void drop_unused_tensors(Block& block);

}  // namespace kiln::tosa
