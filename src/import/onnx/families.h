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
Lowerings attention_lowerings();
Lowerings convolution_lowerings();
Lowerings detection_lowerings();
Lowerings fused_attention_lowerings();
Lowerings fused_lowerings();
Lowerings normalization_lowerings();
Lowerings pool_lowerings();
Lowerings recurrent_lowerings();
Lowerings resize_lowerings();
Lowerings sampling_lowerings();
Lowerings signal_lowerings();

// Quantisation.
Lowerings quantization_lowerings();
Lowerings microsoft_quantization_lowerings();

}  // namespace kiln::onnx
