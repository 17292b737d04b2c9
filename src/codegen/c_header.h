#pragma once

#include "codegen/descriptor.h"

namespace kiln::codegen {

/// The C99 header that declares a library's functions and states its sizes. It stands alone, once
/// `with_prefix` has named them.
std::string c_header(std::span<const Plan> plans, const std::optional<BackendLink>& link);

bool is_generated_header(std::string_view text);

}  // namespace kiln::codegen
