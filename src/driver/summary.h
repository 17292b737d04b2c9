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

/// ": " and the commonest reason that a summary gives for not offloading an operator; or nothing.
std::string why_all_is_left(const std::string& summary);

}  // namespace kiln
