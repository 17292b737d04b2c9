#pragma once

#include "driver/library.h"
#include "support/json.h"

namespace kiln {

/// A summary (driver/summary.h) for people.
std::string format_summary(const Json& summary);

/// "x86-64-v3 (avx2)", or for the host the CPU's name.
std::string format_target(const Json& summary);

/// "kernels", how many of them had to be generated, and whether the library came whole from the cache.
Json describe_origin(const Library& library);

}  // namespace kiln
