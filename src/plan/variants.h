#pragma once

#include "plan/plan.h"

namespace kiln {

/// Makes the plans of one module, for several targets, fit one library: all get the same sizes, and weights that they
/// pack alike get one place. Returns the weights.
Bytes merge_plans(std::span<Plan> plans);

}  // namespace kiln
