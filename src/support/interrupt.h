#pragma once

#include <cstdint>
#include <exception>

namespace kiln {

/// Ends work that the user has given up on. It is no Error, so that nothing takes it for a fault of the model.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

constexpr int kInterruptPeriodMs = 100;

/// Gives this thread a function that says, with a result other than 0, that its work should end. Null removes it.
void set_interrupt_check(int32_t (*check)(void* context), void* context);

/// Asks that function, but once a period at most. In between it costs a few nanoseconds.
bool interrupt_is_wanted();

inline void check_interrupt() {
  if (interrupt_is_wanted()) throw Interrupted();
}

/// Does not wait for the period to end. For the last moment before a step that cannot be undone.
void check_interrupt_at_once();

}  // namespace kiln
