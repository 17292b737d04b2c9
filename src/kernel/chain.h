#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace kiln {

struct ScheduledKernel;

/// One call of another kernel. Its dimensions may hold the chain's symbols and `loop_index`es.
struct Stage {
  static constexpr int kThreadScratch = -1;

  /// An offset from one of the chain's operands, or into the thread's scratch.
  struct Place {
    int operand;
    Dim bytes;
  };

  std::shared_ptr<const ScheduledKernel> kernel;
  std::vector<Place> operands;
  Shape arguments;
  Dim first_task;
  Dim end_task;
  /// It depends on this many of the outer loops. While the others go on, its result stays in the thread's scratch.
  int64_t loops;
};

/// A core that runs its stages in turn at each point of the iteration, so that what one leaves for the next is still
/// in the cache. Each point is a task, and the kernel has no steps.
struct Chain {
  std::string_view name;  ///< What it computes, for reports.
  std::vector<Stage> stages{};
  std::vector<std::string> symbols{};  ///< The names that the kernel's arguments have within it.
};

/// The position along one axis of a chain's iteration.
Dim loop_index(int64_t axis);
Symbols symbols_of(const Stage& stage);
std::string to_string(const Chain& chain);

}  // namespace kiln
