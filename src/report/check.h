#pragma once

#include "driver/pipeline.h"
#include "support/json.h"

namespace kiln {

/// Whether the model compiles, node by node. It plans the model but generates no code. Throws only if the model
/// is malformed.
Json check_model(Compilation& compilation);

std::string format_check(const Json& report);

}  // namespace kiln
