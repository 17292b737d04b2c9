#pragma once

#include <map>

#include "plan/draft.h"
#include "plan/plan.h"

namespace kiln {

/// Adds buffers to a plan, and launches to its last entry.
class Launcher {
 public:
  Launcher(Plan& plan, const PlanOptions& options) : plan_(plan), options_(options) {}

  const Target& target() const { return plan_.target; }
  Buffer& buffer(const View& view) { return plan_.buffers[view.buffer]; }
  void set_provenance(Provenance provenance) { provenance_ = std::move(provenance); }

  /// A dense view of a new buffer.
  View allocate(Space space, DType dtype, const Ints& extents);
  View constant(const Tensor& tensor);
  /// The contents of the view's buffer, if `constant` made it.
  const Tensor* constant_behind(const View& view) const;
  /// The first buffer that was offered with this description of its contents.
  int shared_buffer(const Ints& description, int buffer) {
    return shared_.try_emplace(description, buffer).first->second;
  }

  Schedule schedule(const Draft& draft) const;
  void launch(const Draft& draft, const Schedule& schedule);
  /// Launches a map or a reduction over as few axes as its views allow.
  void launch_coalesced(Draft draft);

  /// Does nothing if the elements are in place already.
  void copy(const View& from, const View& to);
  void fill(const View& view, double value);

 private:
  Plan& plan_;
  const PlanOptions& options_;
  Provenance provenance_;
  std::map<int, Tensor> constants_;
  std::map<Ints, int> shared_;
  std::map<std::string, int> kernel_indices_;
};

}  // namespace kiln
