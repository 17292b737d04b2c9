#pragma once

#include <map>

#include "import/tflite/model.h"

namespace kiln::tflite {

/// The operator's scalar options, as attributes in MLIR's syntax under the format's names.
std::map<std::string, std::string> name_options(const OperatorInfo& op);

}  // namespace kiln::tflite
