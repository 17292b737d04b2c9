// A module as launches of kernels over buffers. A buffer's place is fixed at compile time if its size has a bound.
#pragma once

#include <functional>

#include "ir/module.h"
#include "kernel/schedule.h"
#include "plan/chooser.h"
#include "plan/program.h"
#include "target/target.h"

namespace kiln {

enum class Space : uint8_t { weights, scratch, state, input, output };

struct Buffer {
  Space space;
  int64_t size = 0;    ///< In bytes: the most that it ever holds or, if it is elastic, a likely size.
  int64_t offset = 0;  ///< In bytes, within the weights, scratch or state.
  int port = 0;        ///< Which input, output or block of the pool.
  int64_t slack = 0;   ///< The bytes after its end that kernels may read.
  /// It is given its size by the run: a port with run-time extents, or scratch that lies in a block of the pool.
  bool elastic = false;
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
  bool has_own_scratch = false;  ///< Its last operand takes the place of the thread's scratch.
  std::optional<UserCall> user{};
};

struct Launch {
  int kernel;                  ///< An index into `Plan::kernels`, unless the launch is of a routine.
  std::vector<View> operands;  ///< Outputs first. Only a routine can have more than one.
  Shape arguments{};
  Dim first_task = 0;  ///< Only a stage of a chain skips any.
  Dim task_count = 1;
  Dim operations = 0;
  Dim parallel_gain = 0;  ///< Positive if the launch is large enough to repay waking other threads.
  int64_t thread_scratch_size = 0;
  Provenance provenance{};
  std::optional<Failure> failure{};  ///< Empty if it cannot fail.
  /// What is complete after this launch, in the buffer of its output.
  std::optional<NamedView> result{};
  std::optional<RoutineCall> routine{};
};

struct Entry {
  std::string name;
  std::vector<PlannedPort> inputs{};
  std::vector<PlannedPort> outputs{};
  std::vector<Launch> launches{};
  std::vector<Instruction> program{};
  DimBounds bounds{};  ///< Of those symbols that have any.
  /// The program becomes generated code. If not, it only runs the launches in turn, and they become a constant table.
  bool dynamic = false;

  bool has_static_ports() const;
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
  int pool_blocks = 0;
  /// The largest set of scratch buffers that are live at once: no layout can need less.
  int64_t peak_live_size = 0;
  Decisions decisions{};  ///< If the options ask for them.
};

struct PlanOptions {
  bool fuse = true;
  bool assemble_in_place = true;
  bool reuse_memory = true;
  bool overwrite_inputs = true;
  bool prefetch_weights = true;
  bool force_dynamic = false;
  bool winograd = true;
  Choices choices{};
  bool lists_decisions = false;
};

/// Needs a module of primitives, after `normalize_windows`.
Plan make_plan(const Module& module, const Target& target, const PlanOptions& options);

/// The most bytes that a tensor of the entry can take, if its extents have bounds.
std::optional<int64_t> most_bytes(const Entry& entry, const Type& type);

/// All constants, packed and laid out as the launches expect them.
Bytes pack_weights(const Plan& plan);

std::string to_string(const Plan& plan);

}  // namespace kiln
