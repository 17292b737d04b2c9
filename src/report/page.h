#pragma once

#include "support/json.h"

namespace kiln {

/// A check's report as one HTML page that needs no other file.
std::string format_page(const Json& report);

}  // namespace kiln
