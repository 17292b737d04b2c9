#pragma once

#include "plan/plan.h"

namespace kiln {

/// Fills in the plan's kernels, buffers and entries. Weights and scratch have no offsets yet.
void lower_module(const Module& module, const PlanOptions& options, Plan& plan);

}  // namespace kiln
