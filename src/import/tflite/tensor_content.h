#pragma once

#include "import/tflite/model.h"
#include "ir/tensor.h"

namespace kiln::tflite {

/// A constant tensor's elements. Dense ones stay in the file; sparse ones are written out with their zeros.
Tensor read_content(const TensorInfo& tensor);

}  // namespace kiln::tflite
