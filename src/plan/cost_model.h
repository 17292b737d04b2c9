// Every choice of tile and block follows from the kernel's shape and the target's facts, unless tuning overrules it.
#pragma once

#include "kernel/schedule.h"
#include "plan/chooser.h"
#include "target/target.h"

namespace kiln {

Schedule choose_schedule(const Kernel& kernel, const Target& target, const Chooser& chooser, bool may_prefetch);

/// How many sums of products of `factor` one register holds.
int widest_lanes(DType factor, const Target& target);

/// The most of a float contraction's depth that one launch should take. `result` ends in its channels.
int64_t depth_per_part(const Stencil& stencil, const Shape& result, const Target& target, const Chooser& chooser);

/// Positive if the kernel takes clearly longer than handing work to other threads and waiting for them.
Dim parallel_gain(const Kernel& kernel, const Target& target);
Dim parallel_gain(Dim operations, const Target& target);

}  // namespace kiln
