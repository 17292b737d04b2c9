#pragma once

#include "remote/place.h"
#include "support/json.h"

namespace kiln {

/// The place's CPU as detected, and the Arm CPUs and boards that are known by name.
Json describe_targets(Place& place);

std::string format_targets(const Json& report);

}  // namespace kiln
