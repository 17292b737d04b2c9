#include "plan/memory.h"

#include <algorithm>
#include <map>

namespace kiln {
namespace {

/// Buffers that follow each other in one place, from launch `first` to launch `last`.
struct Slot {
  std::vector<int> buffers;
  int64_t size;
  int64_t first;
  int64_t last;
  int64_t offset = 0;
};

/// Whether the launch reads `buffer` only through its steps, at the very element that it then writes.
bool reads_elementwise(const Kernel& kernel, const Launch& launch, int buffer) {
  const View& output = launch.operands[kOutputOperand];
  for (int index = 1; index < std::ssize(launch.operands); ++index) {
    View view = launch.operands[index];
    if (view.buffer != buffer) continue;
    view.buffer = output.buffer;
    const bool loaded = std::ranges::any_of(
        kernel.steps, [&](const Step& step) { return step.kind == Step::Kind::load && step.operand == index; });
    if (!loaded || size_of(view.dtype) != size_of(output.dtype) || !view.same_elements(output)) return false;
  }
  return true;
}

std::vector<Slot> find_slots(const Plan& plan, const Entry& entry, bool overwrite_inputs) {
  std::map<int, int64_t> last_use;
  for (int64_t time = 0; time < std::ssize(entry.launches); ++time) {
    for (const View& view : entry.launches[time].operands) {
      if (plan.buffers[view.buffer].space == Space::scratch) last_use[view.buffer] = time;
    }
  }

  std::vector<Slot> slots;
  std::map<int, size_t> slot_of;
  for (int64_t time = 0; time < std::ssize(entry.launches); ++time) {
    const Launch& launch = entry.launches[time];
    for (const View& view : launch.operands) {
      if (!last_use.contains(view.buffer) || slot_of.contains(view.buffer)) continue;
      const int64_t size = round_up(plan.buffers[view.buffer].size, kCacheLine);
      const auto dying = std::ranges::find_if(launch.operands, [&](const View& other) {
        return !launch.routine && slot_of.contains(other.buffer) && last_use.at(other.buffer) == time &&
               slots[slot_of.at(other.buffer)].size == size &&
               reads_elementwise(plan.kernels[launch.kernel].kernel, launch, other.buffer);
      });
      const bool in_place =
          overwrite_inputs && &view == &launch.operands[kOutputOperand] && dying != launch.operands.end();
      if (!in_place) slots.push_back({{}, size, time, time});
      Slot& slot = slots[slot_of[view.buffer] = in_place ? slot_of.at(dying->buffer) : slots.size() - 1];
      slot.buffers.push_back(view.buffer);
      slot.last = last_use.at(view.buffer);
    }
  }
  return slots;
}

int64_t peak_live_size(const std::vector<Slot>& slots) {
  std::map<int64_t, int64_t> changes;
  for (const Slot& slot : slots) {
    changes[slot.first] += slot.size;
    changes[slot.last + 1] -= slot.size;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

/// Gives each slot in turn the lowest offset that is free for its whole life. Returns the total size.
int64_t first_fit(std::vector<Slot>& slots, bool reuse) {
  int64_t total = 0;
  for (auto slot = slots.begin(); slot != slots.end(); ++slot) {
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const Slot& other : std::span(slots.begin(), slot)) {
      if (other.first <= slot->last && slot->first <= other.last) taken.emplace_back(other.offset, other.size);
    }
    std::ranges::sort(taken);
    slot->offset = reuse ? 0 : total;
    for (const auto& [start, size] : taken) {
      if (start >= slot->offset + slot->size) break;
      slot->offset = std::max(slot->offset, start + size);
    }
    total = std::max(total, checked_add(slot->offset, slot->size));
  }
  return total;
}

/// Largest first is nearly always best. When it is not, placing the slot that sticks out earlier usually is.
int64_t place_slots(std::vector<Slot>& slots, int64_t lower_bound, bool reuse) {
  constexpr int kAttempts = 8;
  std::ranges::stable_sort(slots, std::greater(), &Slot::size);
  int64_t best = first_fit(slots, reuse);
  std::vector<Slot> attempt = slots;
  for (int i = 0; i < kAttempts && reuse && best > lower_bound; ++i) {
    const auto highest =
        std::ranges::max_element(attempt, {}, [](const Slot& slot) { return slot.offset + slot.size; });
    std::rotate(attempt.begin(), highest, highest + 1);
    if (const int64_t total = first_fit(attempt, reuse); total < best) {
      best = total;
      slots = attempt;
    }
  }
  return best;
}

}  // namespace

void lay_out_weights(Plan& plan) {
  std::vector<bool> placed(plan.buffers.size());
  plan.weights_size = plan.state_size;
  for (const Entry& entry : plan.entries) {
    for (const Launch& launch : entry.launches) {
      for (const View& view : launch.operands) {
        Buffer& buffer = plan.buffers[view.buffer];
        if (buffer.space != Space::weights || placed[view.buffer]) continue;
        placed[view.buffer] = true;
        buffer.offset = plan.weights_size;
        plan.weights_size = checked_add(plan.weights_size, round_up(buffer.size, kCacheLine));
      }
    }
  }
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    if (plan.buffers[index].space == Space::weights && !placed[index]) plan.buffers[index].write = {};
  }
}

void lay_out_scratch(Plan& plan, const PlanOptions& options) {
  for (const Entry& entry : plan.entries) {
    std::vector<Slot> slots = find_slots(plan, entry, options.overwrite_inputs);
    const int64_t live = peak_live_size(slots);
    plan.peak_live_size = std::max(plan.peak_live_size, live);
    plan.scratch_size = std::max(plan.scratch_size, place_slots(slots, live, options.reuse_memory));
    for (const Slot& slot : slots) {
      for (const int buffer : slot.buffers) plan.buffers[buffer].offset = slot.offset;
    }
    for (const Launch& launch : entry.launches) {
      const int64_t needed = launch.routine ? round_up(launch.routine->thread_scratch_size, kCacheLine) : 0;
      plan.thread_scratch_size = std::max(plan.thread_scratch_size, needed);
    }
  }
}

}  // namespace kiln
