#pragma once

#include <functional>

#include "offload/vulkan/shader_writer.h"

namespace kiln::vulkan {

/// The invocations of a workgroup that share one task's terms, and pool their results through workgroup memory.
/// It declares the task's position; `member`, which numbers them; and `leads`, which holds for one member of each real
/// task. The last workgroup's spare teams repeat the last task, since all must reach the barriers; `is_real` is false
/// for them.
class Team {
 public:
  /// Which neighbours lie side by side in memory, and so should go to neighbouring invocations.
  enum class Neighbours : uint8_t { terms, tasks };

  Team(ShaderWriter& writer, const Counter& tasks, int64_t terms, Neighbours neighbours);

  /// Combines the vectors that `term` gives for each value of the variable `term`. Every member gets the result.
  std::string fold(Op combiner, const std::function<std::string()>& term);
  /// Opens a loop over this member's values of `term`.
  void begin_each_term();

  int64_t groups() const { return groups_; }

 private:
  std::string pool(Op combiner, const std::string& own);

  ShaderWriter& writer_;
  int64_t terms_;
  int64_t size_;
  int64_t spacing_;  // Between members, in invocations.
  int64_t groups_;
};

}  // namespace kiln::vulkan
