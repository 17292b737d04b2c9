// Each ops_*.cpp holds the rows of one family.
#pragma once

#include "import/onnx/lowerings.h"

namespace kiln::onnx {

// Elements, shapes and indices.

// Layers.

// Quantisation.

}  // namespace kiln::onnx
