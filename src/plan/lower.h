#pragma once

#include "plan/launcher.h"

namespace kiln {

/// Fills in the plan's kernels, buffers and entries. Weights and scratch have no offsets yet.
void lower_module(const Module& module, const PlanOptions& options, Processor processor, Plan& plan);

}  // namespace kiln
