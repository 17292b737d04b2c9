// A module as launches of kernels over buffers whose places are fixed at compile time.
#pragma once

#include <functional>

#include "ir/module.h"
#include "kernel/schedule.h"
#include "plan/view.h"
#include "target/target.h"

namespace kiln {

enum class Space : uint8_t { weights, scratch, state, input, output };

struct Buffer {
  Space space;
  int64_t size;        ///< In bytes.
  int64_t offset = 0;  ///< In bytes, within the weights, scratch or state.
  int port = 0;        ///< Which input or output.
  /// Weights: writes the contents into zeroed memory. Packing waits for this, so that planning is quick.
  std::function<void(std::byte*)> write{};
};

/// A tensor of the source model, and where it can be read.
struct NamedView {
  std::string name;
  View view;
};

struct PlannedPort {
  Port port;
  Type type;
};

/// A function of the user's, and what it is told about its node.
struct UserCall {
  std::string function;
  std::string options;
  std::vector<PlannedPort> inputs;
  std::vector<PlannedPort> outputs;
};

/// A call of one of the functions in runtime/routines.cpp.
struct RoutineCall {
  Op op;
  std::string symbol;
  Ints extents{};
  int64_t task_count = 1;
  int64_t thread_scratch_size = 0;
  std::optional<UserCall> user{};
};

struct Launch {
  int kernel;                  ///< An index into `Plan::kernels`, unless the launch is of a routine.
  std::vector<View> operands;  ///< Outputs first. Only a routine can have more than one.
  bool parallel;               ///< Large enough to repay waking other threads.
  Provenance provenance;
  /// What is complete after this launch, in the buffer of its output.
  std::optional<NamedView> result{};
  std::optional<RoutineCall> routine{};
};

struct Entry {
  std::string name;
  std::vector<PlannedPort> inputs{};
  std::vector<PlannedPort> outputs{};
  std::vector<Launch> launches{};
};

struct Plan {
  Target target;
  std::vector<Source> sources{};
  std::vector<ScheduledKernel> kernels{};
  std::vector<Buffer> buffers{};
  std::vector<Entry> entries{};

  int64_t weights_size = 0;
  int64_t scratch_size = 0;
  int64_t thread_scratch_size = 0;  ///< Each thread's own share, after the common scratch.
  /// The state's first value is a copy of this many bytes from the start of the weights.
  int64_t state_size = 0;
  /// The largest set of scratch buffers that are live at once: no layout can need less.
  int64_t peak_live_size = 0;
};

struct PlanOptions {
  bool fuse = true;
  bool assemble_in_place = true;
  bool reuse_memory = true;
  bool overwrite_inputs = true;
  bool prefetch_weights = true;
};

/// Needs a module of primitives with static shapes, after `normalize_windows`.
Plan make_plan(const Module& module, const Target& target, const PlanOptions& options);

/// All constants, packed and laid out as the launches expect them.
Bytes pack_weights(const Plan& plan);

std::string to_string(const Plan& plan);

}  // namespace kiln
