#pragma once

#include "import/common/imported.h"
#include "import/onnx/model.h"

namespace kiln::onnx {

Imported import_model(const ModelProto& model, const ImportOptions& options);

}  // namespace kiln::onnx
