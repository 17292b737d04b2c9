#include "support/interrupt.h"

#include <cfenv>
#include <ctime>

namespace kiln {
namespace {

struct Check {
  int32_t (*function)(void*) = nullptr;
  void* context = nullptr;
  int64_t due_ms = 0;  // 0 until the first question, so that a short call need not ask.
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
  // A model's run flushes denormals to zero, which the function must not inherit.
  std::fenv_t own;
  std::fegetenv(&own);
  std::fesetenv(FE_DFL_ENV);
  const bool is_wanted = check.function(check.context) != 0;
  std::fesetenv(&own);
  return is_wanted;
}

void check_interrupt_at_once() {
  this_threads_check().due_ms = coarse_ms();
  check_interrupt();
}

}  // namespace kiln
