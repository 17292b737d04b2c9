#pragma once

#include "codegen/descriptor.h"

namespace kiln::codegen {

/// The C99 header that declares a library's functions and states its sizes. It stands alone.
std::string c_header(const Plan& plan, const Interface& interface);

}  // namespace kiln::codegen
