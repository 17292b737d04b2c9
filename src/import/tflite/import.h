#pragma once

#include "import/common/imported.h"

namespace kiln::tflite {

bool is_model(const Bytes& content);

Imported import_model(const Bytes& content, const ImportOptions& options);

}  // namespace kiln::tflite
