#pragma once

#include "import/common/imported.h"
#include "plan/plan.h"

namespace kiln {

constexpr int kSummaryVersion = 1;

/// The JSON that `kiln inspect --json` prints and every library carries; docs/cli.md lists its keys. Without a
/// plan, it has only what the model itself says.
std::string summarize(const Imported& imported, const Plan* plan);

}  // namespace kiln
