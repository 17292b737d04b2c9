#include "plan/memory.h"

#include <algorithm>
#include <map>

#include "plan/placement.h"
#include "support/overloaded.h"

namespace kiln {
namespace {

/// Buffers that follow each other in one place. Moments are instructions.
struct Slot : Tenant {
  bool elastic;
  std::vector<int> buffers{};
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
    for (int64_t inner = loop_starts.back(); inner < time; ++inner) {
      for (const int buffer : scratch_of(plan, entry, entry.program[inner])) {
        if (first_use.at(buffer) <= loop_starts.back()) last_use[buffer] = time;
      }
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
      if (dying == buffers.end()) slots.push_back({{size, time, time}, buffer.elastic});
      Slot& slot = slots[slot_of[index] = dying != buffers.end() ? slot_of.at(*dying) : slots.size() - 1];
      slot.buffers.push_back(index);
      slot.last = last_use.at(index);
    }
  }
  return slots;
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
    const std::vector<Tenant> bounded(slots.begin(), elastic.begin());
    const Placement arena = place_in_arena(bounded, options.reuse_memory);
    const Placement pool = place_in_blocks(std::vector<Tenant>(elastic.begin(), elastic.end()), options.reuse_memory);
    for (size_t i = 0; i < slots.size(); ++i) {
      for (const int buffer : slots[i].buffers) {
        if (slots[i].elastic) {
          plan.buffers[buffer].port = static_cast<int>(pool.offsets[i - bounded.size()]);
        } else {
          plan.buffers[buffer].offset = arena.offsets[i];
        }
      }
    }
    plan.peak_live_size = std::max(plan.peak_live_size, peak_size(bounded));
    plan.scratch_size = std::max(plan.scratch_size, arena.total);
    plan.pool_blocks = std::max(plan.pool_blocks, static_cast<int>(pool.total));
    for (const Launch& launch : entry.launches) {
      plan.thread_scratch_size = std::max(plan.thread_scratch_size, round_up(launch.thread_scratch_size, kCacheLine));
    }
  }
}

}  // namespace kiln
