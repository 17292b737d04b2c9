#pragma once

#include "driver/model_file.h"
#include "support/json.h"

namespace kiln {

/// What a TFLite or ONNX file states about its tensors, in its own terms. Nothing is inferred, and the model need not
/// compile. See `kiln_describe`.
Json describe_declarations(const ModelFile& file);

}  // namespace kiln
