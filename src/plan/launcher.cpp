#include "plan/launcher.h"

#include <algorithm>

#include "plan/cost_model.h"
#include "support/hash.h"

namespace kiln {
namespace {

/// A product would repeat the formula of `elements` in each term of `tasks`.
Dim unless_empty(Dim tasks, Dim elements) {
  constexpr int64_t kMoreThanAnyCount = int64_t{1} << 48;
  const Dim any = min(elements, 1);
  return any.is_constant() || tasks.terms().size() <= 1 ? tasks * any : min(tasks, max(any, 0) * kMoreThanAnyCount);
}

}  // namespace

void Launcher::set_origin(Provenance provenance, std::string_view op) {
  provenance_ = std::move(provenance);
  op_ = op;
  chooser_.set_layer(provenance_);
}

Failure Launcher::failure(Failure::Kind kind, std::string_view text) const {
  return {kind, fmt::format("{}: {}", place(), text)};
}

View Launcher::allocate(Space space, DType dtype, const Shape& extents) {
  plan_.buffers.push_back({space});
  return reuse(buffer_count() - 1, dtype, extents);
}

View Launcher::reuse(int buffer, DType dtype, const Shape& extents) {
  const Dim bytes = product(extents) * size_of(dtype);
  if (bytes != 0 && plan_.buffers[buffer].space != Space::input) unreserved_[buffer] = {dtype, extents};
  if (bytes.is_constant()) {
    plan_.buffers[buffer].size = std::max(plan_.buffers[buffer].size, bytes.constant());
  } else if (plan_.buffers[buffer].space != Space::scratch) {
    plan_.buffers[buffer].elastic = true;
  }
  return {buffer, dtype, extents, dense_strides(extents)};
}

/// This waits for the buffer's use, since only by then are its symbols sure to have values and bounds.
void Launcher::reserve(const View& view) {
  const auto needed = unreserved_.extract(view.buffer);
  Buffer& held = buffer(view);
  if (needed.empty() || held.space == Space::weights || held.space == Space::state) return;
  const Dim bytes = product(needed.mapped().shape) * size_of(needed.mapped().dtype);
  entry().program.emplace_back(Reserve{view.buffer, bytes});
  if (bytes.is_constant()) return;
  const std::optional<int64_t> most = most_bytes(entry(), needed.mapped());
  const bool is_planned = most && *most <= largest_planned_;
  held.elastic = held.elastic || !is_planned;
  held.size = std::max(held.size, is_planned ? *most : static_cast<int64_t>(std::clamp(typical(bytes), 0.0, 1e15)));
}

View Launcher::dense(const View& view) {
  if (view.is_dense()) return view;
  View result = allocate(Space::scratch, view.dtype, view.extents);
  copy(view, result);
  return result;
}

View Launcher::constant(const Tensor& tensor) {
  const Shape extents = tensor.type().shape;
  // Regions and entry functions each hold their own copies of the weights that they share.
  constexpr size_t kSampledBytes = 4096;
  const std::string_view content = tensor.bytes().text();
  std::vector<int>& alike =
      constants_by_sample_[fingerprint(content.substr(0, kSampledBytes)) +
                           fingerprint(content.substr(content.size() - std::min(content.size(), kSampledBytes)))];
  for (const int earlier : alike) {
    if (constants_.at(earlier) == tensor) return {earlier, tensor.dtype(), extents, dense_strides(extents)};
  }
  View view = allocate(Space::weights, tensor.dtype(), extents);
  alike.push_back(view.buffer);
  buffer(view).write = [bytes = tensor.bytes()](std::byte* to) { std::copy_n(bytes.data(), bytes.size(), to); };
  constants_.emplace(view.buffer, tensor);
  return view;
}

const Tensor* Launcher::constant_behind(const View& view) const {
  const auto found = constants_.find(view.buffer);
  return found != constants_.end() ? &found->second : nullptr;
}

Schedule Launcher::schedule(const Draft& draft) const {
  if (is_for_device()) return {.lanes = target().vectors.lanes()};
  const bool may_prefetch = options_.prefetch_weights && std::ssize(draft.views) > kWeightsOperand &&
                            plan_.buffers[draft.views[kWeightsOperand].buffer].space == Space::weights;
  return choose_schedule(draft.describe(), target(), chooser_, may_prefetch);
}

void Launcher::choose_threads(Launch& launch) const {
  if (launch.task_count == 1) {
    launch.parallel_gain = 0;
  } else if (!launch.routine && launch.parallel_gain.is_constant()) {
    const Kernel& kernel = plan_.kernels[launch.kernel].kernel;
    const auto subject = [&] {
      return fmt::format("{} {}, {} operations", family_name(kernel), extents_text(kernel.extents),
                         extents_text({launch.operations}));
    };
    launch.parallel_gain =
        chooser_.choose_whether(Aspect::threads, subject, launch.parallel_gain.constant() > 0) ? 1 : 0;
  }
}

void Launcher::launch(const Draft& draft, const Schedule& schedule, const std::optional<TaskRange>& tasks) {
  ScheduledKernel scheduled{draft.describe(), schedule};
  Launch launch{.kernel = 0, .operands = draft.views};
  // Even an empty row has a sum.
  const bool always_runs = std::holds_alternative<Rows>(draft.core);
  launch.task_count = unless_empty(task_count(scheduled), always_runs ? 1 : product(draft.extents()));
  if (tasks && captured_) std::tie(launch.first_task, launch.task_count) = std::tie(tasks->first, tasks->end);
  launch.operations = operation_count(scheduled.kernel);
  launch.parallel_gain = parallel_gain(scheduled.kernel, target());
  launch.arguments = take_arguments(scheduled.kernel);
  if (std::ranges::any_of(draft.steps, [](const Step& step) { return step.index_limit != 0; }))
    launch.failure = failure(Failure::Kind::bad_index);
  launch.kernel = add_kernel(std::move(scheduled));
  add(std::move(launch));
}

int Launcher::add_kernel(ScheduledKernel scheduled) {
  const auto [known, is_new] = kernel_indices_.try_emplace(to_string(scheduled), plan_.kernels.size());
  if (is_new) plan_.kernels.push_back(std::move(scheduled));
  return known->second;
}

void Launcher::add(Launch launch) {
  if (captured_) return captured_->push_back(std::move(launch));
  for (const View& operand : launch.operands) reserve(operand);
  launch.provenance = provenance_;
  choose_threads(launch);
  entry().program.emplace_back(Run{entry().launches.size()});
  entry().launches.push_back(std::move(launch));
}

void Launcher::add(Instruction instruction) {
  if (const auto* store = std::get_if<Store>(&instruction)) reserve(store->destination);
  entry().program.push_back(std::move(instruction));
}

void Launcher::launch_coalesced(Draft draft) {
  const View& output = draft.views[kOutputOperand];
  if (output.empty()) return;
  Ints order = iota(output.rank());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return std::abs(typical(output.strides[axis])); });
  draft.transform([&](const View& view) { return view.transposed(order); });
  if (coalesce(draft.views, 0, std::ssize(order)) == 0) {
    draft.transform([](const View& view) { return view.with_axis(0); });
  }
  launch(draft, schedule(draft));
}

void Launcher::launch_rows(Draft draft) {
  coalesce(draft.views, 0, std::ssize(draft.extents()) - 1);
  draft.core = Rows{};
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
