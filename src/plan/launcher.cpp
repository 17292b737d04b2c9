#include "plan/launcher.h"

#include <algorithm>

#include "plan/cost_model.h"

namespace kiln {

View Launcher::allocate(Space space, DType dtype, const Ints& extents) {
  plan_.buffers.push_back({space, checked_mul(product(extents), size_of(dtype))});
  return {static_cast<int>(plan_.buffers.size() - 1), dtype, extents, dense_strides(extents)};
}

View Launcher::constant(const Tensor& tensor) {
  View view = allocate(Space::weights, tensor.dtype(), tensor.extents());
  buffer(view).write = [bytes = tensor.bytes()](std::byte* to) { std::copy_n(bytes.data(), bytes.size(), to); };
  constants_.emplace(view.buffer, tensor);
  return view;
}

const Tensor* Launcher::constant_behind(const View& view) const {
  const auto found = constants_.find(view.buffer);
  return found != constants_.end() ? &found->second : nullptr;
}

Schedule Launcher::schedule(const Draft& draft) const {
  Schedule schedule = choose_schedule(draft.describe(), target());
  schedule.prefetch = schedule.prefetch && options_.prefetch_weights;
  return schedule;
}

void Launcher::launch(const Draft& draft, const Schedule& schedule) {
  ScheduledKernel scheduled{draft.describe(), schedule};
  const bool parallel = repays_threads(scheduled, target());
  const auto [known, is_new] = kernel_indices_.try_emplace(to_string(scheduled), plan_.kernels.size());
  if (is_new) plan_.kernels.push_back(std::move(scheduled));
  plan_.entries.back().launches.push_back({known->second, draft.views, parallel, provenance_});
}

void Launcher::launch_coalesced(Draft draft) {
  const View& output = draft.views[kOutputOperand];
  if (output.empty()) return;
  Ints order = iota(output.rank());
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return std::abs(output.strides[axis]); });
  draft.transform([&](const View& view) { return view.transposed(order); });
  if (coalesce(draft.views, 0, std::ssize(order)) == 0) {
    draft.transform([](const View& view) { return view.with_axis(0); });
  }
  launch(draft, schedule(draft));
}

void Launcher::copy(const View& from, const View& to) {
  if (from.same_elements(to)) return;
  launch_coalesced({{to, from}, {{.kind = Step::Kind::load, .dtype = from.dtype, .operand = 1}}});
}

void Launcher::fill(const View& view, double value) {
  launch_coalesced({{view}, {{.kind = Step::Kind::literal, .dtype = view.dtype, .number = value}}});
}

}  // namespace kiln
