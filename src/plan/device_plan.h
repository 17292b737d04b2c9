#pragma once

#include "plan/plan.h"

namespace kiln {

/// A plan for a GPU, which schedules kernels in its own way. Every kernel is a map, rows, a reduction or a stencil, and
/// a stencil's weights lie in panels of four channels. The module is as for `make_plan`, with static shapes.
Plan make_device_plan(const Module& module);

}  // namespace kiln
