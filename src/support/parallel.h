#pragma once

#include <cstddef>
#include <functional>

namespace kiln {

/// The number of CPUs that this process may run on.
int available_cpus();

/// While it exists, this thread's `parallel_for` takes that many threads. 0 means one for each available CPU.
class WorkerCount {
 public:
  explicit WorkerCount(int workers);
  WorkerCount(const WorkerCount&) = delete;
  WorkerCount& operator=(const WorkerCount&) = delete;
  ~WorkerCount();

 private:
  int outer_;
};

/// Runs `task(0)` .. `task(count - 1)` on several threads, and rethrows the first failure.
void parallel_for(size_t count, const std::function<void(size_t)>& task);

}  // namespace kiln
