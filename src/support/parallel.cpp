#include "support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "support/interrupt.h"

namespace kiln {
namespace {

int& wanted_workers() {
  thread_local int workers = 0;
  return workers;
}

}  // namespace

WorkerCount::WorkerCount(int workers) : outer_(std::exchange(wanted_workers(), workers)) {}
WorkerCount::~WorkerCount() { wanted_workers() = outer_; }

int available_cpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void parallel_for(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        check_interrupt();
        task(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    const int workers = wanted_workers() > 0 ? wanted_workers() : available_cpus();
    for (size_t i = 1; i < std::min<size_t>(workers, count); ++i) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace kiln
