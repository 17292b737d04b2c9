// Standard image classifiers with random weights, for benchmarks that need no file and no framework.
#pragma once

#include "import/common/imported.h"

namespace kiln::zoo {

/// Throws, listing the zoo, unless it has that network.
void check_name(std::string_view name);

/// From `image`, which is [batch, height, width, 3], to `logits`, which is [batch, 1000]. `dtype` is float32, float16
/// or int8, or empty for the first. All three hold the same network, and every call gives the same weights.
Imported build(std::string_view name, int64_t batch, std::string_view dtype);

}  // namespace kiln::zoo
