#pragma once

#include "offload/backend.h"

namespace kiln {

/// Throws, with the choices, for a name that no back end has.
const Backend& find_backend(std::string_view name);

}  // namespace kiln
