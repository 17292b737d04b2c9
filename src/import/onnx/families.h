// Each ops_*.cpp holds the rows of one family.
#pragma once

#include "import/onnx/lowerings.h"

namespace kiln::onnx {

Lowerings constant_lowerings();

// Elements, shapes and indices.

// Layers.

// Quantisation.

}  // namespace kiln::onnx
