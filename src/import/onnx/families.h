// Each ops_*.cpp holds the rows of one family.
#pragma once

#include "import/onnx/lowerings.h"

namespace kiln::onnx {

Lowerings constant_lowerings();

// Elements, shapes and indices.
Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings indexing_lowerings();
Lowerings logic_lowerings();
Lowerings loss_lowerings();
Lowerings matrix_lowerings();
Lowerings movement_lowerings();
Lowerings reduction_lowerings();
Lowerings shape_lowerings();

// Layers.

// Quantisation.

}  // namespace kiln::onnx
