#pragma once

#include "import/onnx/model.h"
#include "support/files.h"

namespace kiln::onnx {

/// Judges by the first bytes, so that a file that is cut short is still recognised.
bool is_model(const Bytes& content);

/// `path` is the file that `content` came from, if any. Tensors stay views into `content`.
ModelProto decode_model(const Bytes& content, const Path& path);

}  // namespace kiln::onnx
