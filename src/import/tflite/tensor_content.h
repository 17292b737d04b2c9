#pragma once

#include "import/tflite/model.h"
#include "ir/tensor.h"

namespace kiln::tflite {

/// A constant tensor's elements. They stay in the file, unless they are sparse or narrower than a byte.
Tensor read_content(const TensorInfo& tensor);

}  // namespace kiln::tflite
