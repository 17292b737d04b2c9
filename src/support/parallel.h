#pragma once

#include <cstddef>
#include <functional>

namespace kiln {

/// The number of CPUs that this process may run on.
int available_cpus();

/// Runs `task(0)` .. `task(count - 1)` on all available CPUs, and rethrows the first failure.
void parallel_for(size_t count, const std::function<void(size_t)>& task);

}  // namespace kiln
