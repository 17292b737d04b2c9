#pragma once

#include "import/onnx/model.h"
#include "ir/tensor.h"

namespace kiln::onnx {

/// The tensor's elements. Raw and external ones stay views into their file; a sparse tensor comes back dense.
Tensor load_tensor(const TensorProto& tensor);

/// Whether the elements are integers of 2 or 4 bits.
bool is_packed(const TensorProto& tensor);
/// Such a tensor as int8 or uint8.
Tensor load_packed_tensor(const TensorProto& tensor);

}  // namespace kiln::onnx
