#pragma once

#include "import/common/imported.h"
#include "offload/partition.h"
#include "plan/plan.h"

namespace kiln {

constexpr int kSummaryVersion = 1;

/// The JSON that `kiln inspect --json` prints and every library carries; docs/cli.md lists its keys. Without
/// plans, of which there is one for each variant, it has only what the model itself says.
std::string summarize(const Imported& imported, std::span<const Plan> plans = {},
                      const Partitioning& partitioning = {});

}  // namespace kiln
