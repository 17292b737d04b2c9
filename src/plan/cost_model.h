// Every choice of tile and block follows from the kernel's shape and the target's facts.
#pragma once

#include "kernel/schedule.h"
#include "target/target.h"

namespace kiln {

Schedule choose_schedule(const Kernel& kernel, const Target& target);

/// Whether the kernel takes clearly longer than handing work to other threads and waiting for them.
bool repays_threads(const ScheduledKernel& scheduled, const Target& target);

}  // namespace kiln
