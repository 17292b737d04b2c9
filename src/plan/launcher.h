#pragma once

#include <map>

#include "plan/draft.h"
#include "plan/plan.h"

namespace kiln {

struct ChainOutline {
  std::string_view name;
  Shape trips;     ///< The extents of its loops.
  View output;     ///< The one buffer that it writes for others to read.
  Dim operations;  ///< Of the layers that it stands for.
};

struct TaskRange {
  Dim first;
  Dim end;
};

enum class Processor : uint8_t { cpu, device };

/// Adds buffers to a plan, and instructions to its last entry.
class Launcher {
 public:
  /// Scratch whose size has no bound, or one above `largest_planned` bytes, comes from the pool.
  Launcher(Plan& plan, const PlanOptions& options, Processor processor, int64_t largest_planned)
      : plan_(plan),
        options_(options),
        processor_(processor),
        largest_planned_(largest_planned),
        chooser_(options.choices, options.lists_decisions ? &plan.decisions : nullptr) {}

  const Target& target() const { return plan_.target; }
  const PlanOptions& options() const { return options_; }
  /// If so, nothing is cut up or chained for the sake of a CPU's caches.
  bool is_for_device() const { return processor_ == Processor::device; }
  const Chooser& chooser() const { return chooser_; }
  Entry& entry() { return plan_.entries.back(); }
  Buffer& buffer(const View& view) { return plan_.buffers[view.buffer]; }
  int buffer_count() const { return static_cast<int>(plan_.buffers.size()); }

  /// Says whose work follows. `op` names it if the provenance is empty.
  void set_origin(Provenance provenance, std::string_view op);
  /// That origin, for a message.
  std::string place() const { return describe(plan_.sources, provenance_, op_); }
  Failure failure(Failure::Kind kind,
                  std::string_view text = "an index is out of range; check the input that supplies it") const;

  /// A dense view of a new buffer.
  View allocate(Space space, DType dtype, const Shape& extents);
  /// A dense view from the start of a buffer, which is made large enough for it and keeps its contents.
  View reuse(int buffer, DType dtype, const Shape& extents);
  /// The view itself if it is dense, and else a copy.
  View dense(const View& view);
  /// Equal tensors get the same buffer.
  View constant(const Tensor& tensor);
  /// The contents of the view's buffer, if `constant` made it.
  const Tensor* constant_behind(const View& view) const;
  /// The first buffer that was offered with this description of its contents.
  int shared_buffer(const Ints& description, int buffer) {
    return shared_.try_emplace(description, buffer).first->second;
  }

  Schedule schedule(const Draft& draft) const;
  /// Only within a chain can `tasks` be fewer than all.
  void launch(const Draft& draft, const Schedule& schedule, const std::optional<TaskRange>& tasks = {});
  /// Launches a map or a reduction over as few axes as its views allow.
  void launch_coalesced(Draft draft);
  void launch_rows(Draft draft);
  /// Makes one launch of all that `body` launches, in loops whose positions it gets as symbols. The scratch that it
  /// allocates is each thread's own, and must be of a size that those symbols do not change.
  void chain(const ChainOutline& outline, const std::function<void(const Shape& index)>& body);
  /// Does nothing if the elements are in place already.
  void copy(const View& from, const View& to);
  void fill(const View& view, double value);

  void add(Launch launch);
  void add(Instruction instruction);

 private:
  void reserve(const View& view);
  void choose_threads(Launch& launch) const;
  int add_kernel(ScheduledKernel scheduled);

  Plan& plan_;
  const PlanOptions& options_;
  Processor processor_;
  int64_t largest_planned_;
  Chooser chooser_;
  Provenance provenance_;
  std::string_view op_;
  std::map<int, Tensor> constants_;
  std::map<std::string, std::vector<int>> constants_by_sample_;
  std::map<Ints, int> shared_;
  std::map<std::string, int> kernel_indices_;
  std::map<int, Type> unreserved_;               // What a buffer must be able to hold by its next use.
  std::optional<std::vector<Launch>> captured_;  // The stages so far, while a chain is being made.
};

}  // namespace kiln
