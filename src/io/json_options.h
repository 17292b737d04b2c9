#pragma once

#include "driver/options.h"
#include "support/json.h"
#include "tosa/device.h"

namespace kiln {

/// The options that only some functions take. Those that are not null are read.
struct FurtherOptions {
  tosa::Device* device = nullptr;
  std::string* html = nullptr;
  std::string* place = nullptr;  ///< What "on" names.
};

/// Reads an object with the keywords of Python's `tensorkiln.compile`. Its "name", if any, replaces `model_name`.
CompileOptions read_options(const Json& json, std::string& model_name, FurtherOptions further = {});

}  // namespace kiln
