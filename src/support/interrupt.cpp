#include "support/interrupt.h"

#include <ctime>

namespace kiln {
namespace {

struct Check {
  int32_t (*function)(void*) = nullptr;
  void* context = nullptr;
  int64_t due_ms = 0;  // 0 until the first question, so that a call shorter than a period never asks.
};

Check& this_threads_check() {
  thread_local Check check;
  return check;
}

int64_t coarse_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

void set_interrupt_check(int32_t (*check)(void* context), void* context) { this_threads_check() = {check, context}; }

bool interrupt_is_wanted() {
  Check& check = this_threads_check();
  if (check.function == nullptr) return false;
  const int64_t now = coarse_ms();
  if (check.due_ms == 0) check.due_ms = now + kInterruptPeriodMs;
  if (now < check.due_ms) return false;
  check.due_ms = now + kInterruptPeriodMs;
  return check.function(check.context) != 0;
}

}  // namespace kiln
