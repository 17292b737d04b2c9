#pragma once

#include <string_view>

#include "target/target.h"

namespace kiln::codegen {

/// Reads "host", an architecture or one of LLVM's CPU names, followed by any number of +feature and -feature.
Target resolve_target(std::string_view text);

}  // namespace kiln::codegen
