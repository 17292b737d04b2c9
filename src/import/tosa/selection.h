#pragma once

#include "import/common/imported.h"
#include "tosa/graph.h"

// The user's choice of inputs, outputs and shapes, applied to the main block before it is validated.

namespace kiln::tosa {

/// Gives each open axis of an input the user's extent, or else 1.
void fix_input_shapes(Block& block, const ImportOptions& options);

/// Keeps only the operators that lead from the chosen inputs to the chosen outputs, and unless some were chosen, those
/// that may write a variable.
void cut(Block& block, const ImportOptions& options);

}  // namespace kiln::tosa
