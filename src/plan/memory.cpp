#include "plan/memory.h"

#include <algorithm>
#include <map>

#include "support/overloaded.h"

namespace kiln {
namespace {

/// Buffers that follow each other in one place, from instruction `first` to instruction `last`.
struct Slot {
  std::vector<int> buffers;
  int64_t size;
  int64_t first;
  int64_t last;
  bool elastic;
  int64_t offset = 0;
};

std::vector<int> buffers_of(const Entry& entry, const Instruction& instruction) {
  using Buffers = std::vector<int>;
  const Overloaded buffers{
      [&](const Run& run) {
        Buffers all;
        for (const View& view : entry.launches[run.launch].operands) all.push_back(view.buffer);
        return all;
      },
      [](const Load& load) { return Buffers{load.source.buffer}; },
      [](const Store& store) { return Buffers{store.destination.buffer}; },
      [](const If& branch) { return Buffers{branch.condition.buffer}; },
      [](const While& test) { return Buffers{test.condition.buffer}; },
      [](const Loop& loop) { return loop.carried; },
      [](const auto& /*other*/) { return Buffers{}; },
  };
  return std::visit(buffers, instruction);
}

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

/// The scratch buffers that an instruction needs, in the order of its operands.
std::vector<int> scratch_of(const Plan& plan, const Entry& entry, const Instruction& instruction) {
  std::vector<int> buffers = buffers_of(entry, instruction);
  std::erase_if(buffers, [&](int buffer) { return plan.buffers[buffer].space != Space::scratch; });
  return buffers;
}

/// What a loop uses from outside has to last through all its passes.
std::map<int, int64_t> find_last_uses(const Plan& plan, const Entry& entry) {
  std::map<int, int64_t> first_use;
  std::map<int, int64_t> last_use;
  std::vector<int64_t> loop_starts;
  for (int64_t time = 0; time < std::ssize(entry.program); ++time) {
    const Instruction& instruction = entry.program[time];
    for (const int buffer : scratch_of(plan, entry, instruction)) {
      first_use.emplace(buffer, time);
      last_use[buffer] = time;
    }
    if (std::holds_alternative<Loop>(instruction)) loop_starts.push_back(time);
    if (!std::holds_alternative<Repeat>(instruction)) continue;
    for (auto& [buffer, last] : last_use) {
      if (first_use.at(buffer) <= loop_starts.back() && last >= loop_starts.back()) last = time;
    }
    loop_starts.pop_back();
  }
  return last_use;
}

std::vector<Slot> find_slots(const Plan& plan, const Entry& entry, bool overwrite_inputs) {
  const std::map<int, int64_t> last_use = find_last_uses(plan, entry);
  std::vector<Slot> slots;
  std::map<int, size_t> slot_of;
  for (int64_t time = 0; time < std::ssize(entry.program); ++time) {
    const auto* run = std::get_if<Run>(&entry.program[time]);
    const Launch* launch = run != nullptr ? &entry.launches[run->launch] : nullptr;
    const std::vector<int> buffers = scratch_of(plan, entry, entry.program[time]);
    for (const int index : buffers) {
      if (slot_of.contains(index)) continue;
      const Buffer& buffer = plan.buffers[index];
      const int64_t size = round_up(buffer.size + buffer.slack, kCacheLine);
      const bool may_overwrite =
          overwrite_inputs && launch != nullptr && !launch->routine && launch->operands[kOutputOperand].buffer == index;
      const auto dying = std::ranges::find_if(buffers, [&](int other) {
        if (!may_overwrite || !slot_of.contains(other) || last_use.at(other) != time) return false;
        const Slot& slot = slots[slot_of.at(other)];
        return slot.size == size && slot.elastic == buffer.elastic &&
               reads_elementwise(plan.kernels[launch->kernel].kernel, *launch, other);
      });
      if (dying == buffers.end()) slots.push_back({{}, size, time, time, buffer.elastic});
      Slot& slot = slots[slot_of[index] = dying != buffers.end() ? slot_of.at(*dying) : slots.size() - 1];
      slot.buffers.push_back(index);
      slot.last = last_use.at(index);
    }
  }
  return slots;
}

/// Gives each slot, the likely largest first, the lowest block that is free for its whole life.
void share_blocks(Plan& plan, std::vector<Slot> slots, bool reuse) {
  std::ranges::stable_sort(slots, std::greater(), &Slot::size);
  std::vector<std::map<int64_t, int64_t>> lives;  // By block: from the last instruction of each tenant to its first.
  for (const Slot& slot : slots) {
    const auto is_free = [&](const std::map<int64_t, int64_t>& tenants) {
      const auto next = tenants.lower_bound(slot.first);
      return reuse && (next == tenants.end() || next->second > slot.last);
    };
    const auto block = static_cast<int>(std::ranges::find_if(lives, is_free) - lives.begin());
    if (block == std::ssize(lives)) lives.emplace_back();
    lives[block].emplace(slot.last, slot.first);
    for (const int buffer : slot.buffers) plan.buffers[buffer].port = block;
  }
  plan.pool_blocks = std::max(plan.pool_blocks, static_cast<int>(lives.size()));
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
    for (const Instruction& instruction : entry.program) {
      for (const int index : buffers_of(entry, instruction)) {
        Buffer& buffer = plan.buffers[index];
        if (buffer.space != Space::weights || placed[index]) continue;
        placed[index] = true;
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
    const auto elastic = std::ranges::stable_partition(slots, std::logical_not(), &Slot::elastic);
    share_blocks(plan, {elastic.begin(), elastic.end()}, options.reuse_memory);
    slots.erase(elastic.begin(), elastic.end());
    const int64_t live = peak_live_size(slots);
    plan.peak_live_size = std::max(plan.peak_live_size, live);
    plan.scratch_size = std::max(plan.scratch_size, place_slots(slots, live, options.reuse_memory));
    for (const Slot& slot : slots) {
      for (const int buffer : slot.buffers) plan.buffers[buffer].offset = slot.offset;
    }
    for (const Launch& launch : entry.launches) {
      plan.thread_scratch_size = std::max(plan.thread_scratch_size, round_up(launch.thread_scratch_size, kCacheLine));
    }
  }
}

}  // namespace kiln
