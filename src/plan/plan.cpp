#include "plan/plan.h"

#include "plan/lower.h"
#include "plan/memory.h"
#include "support/parallel.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string address_text(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  const int64_t offset = buffer.offset + view.offset * size_of(view.dtype);
  constexpr std::string_view kSpaces[] = {"weights", "scratch", "state", "input", "output"};
  const std::string port = buffer.space >= Space::input ? std::to_string(buffer.port) : "";
  return fmt::format("{}{}+{}", kSpaces[static_cast<size_t>(buffer.space)], port, offset);
}

std::string callee_text(const Launch& launch) {
  if (!launch.routine) return fmt::format("kernel {}", launch.kernel);
  const RoutineCall& call = *launch.routine;
  if (call.user) return "function " + call.user->function;
  return fmt::format("{} x {} {}", call.task_count, call.symbol, to_string(call.extents));
}

}  // namespace

Plan make_plan(const Module& module, const Target& target, const PlanOptions& options) {
  Plan plan{target, module.sources};
  lower_module(module, options, plan);
  lay_out_weights(plan);
  lay_out_scratch(plan, options);
  return plan;
}

Bytes pack_weights(const Plan& plan) {
  std::vector<std::byte> weights(plan.weights_size);
  parallel_for(plan.buffers.size(), [&](size_t index) {
    const Buffer& buffer = plan.buffers[index];
    if (buffer.write) buffer.write(weights.data() + buffer.offset);
  });
  return Bytes(std::move(weights));
}

std::string to_string(const Plan& plan) {
  std::string text = fmt::format("target {}\nweights {}, scratch {}, state {}\n", to_string(plan.target),
                                 plan.weights_size, plan.scratch_size, plan.state_size);
  for (size_t i = 0; i < plan.kernels.size(); ++i)
    text += fmt::format("kernel {}: {}\n", i, to_string(plan.kernels[i]));
  for (const Entry& entry : plan.entries) {
    text += fmt::format("entry {}\n", quote(entry.name));
    for (const Launch& launch : entry.launches) {
      const std::string operands =
          join(launch.operands, ", ", [&](const View& view) { return address_text(plan, view); });
      text += fmt::format("  {} ({}) from {}\n", callee_text(launch), operands, to_string(launch.provenance));
    }
  }
  return text;
}

}  // namespace kiln
