#include "plan/plan.h"

#include "ir/infer.h"
#include "plan/lower.h"
#include "plan/memory.h"
#include "support/overloaded.h"
#include "support/parallel.h"
#include "support/text.h"

namespace kiln {
namespace {

std::string address_text(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  const Dim offset = buffer.offset + view.offset * size_of(view.dtype);
  constexpr std::string_view kSpaces[] = {"weights", "scratch", "state", "input", "output"};
  const bool pooled = buffer.elastic && buffer.space == Space::scratch;
  const std::string port = pooled || buffer.space >= Space::input ? std::to_string(buffer.port) : "";
  return fmt::format("{}{}+{}", pooled ? "block" : kSpaces[static_cast<size_t>(buffer.space)], port,
                     offset.to_string());
}

std::string callee_text(const Launch& launch) {
  const std::string arguments = launch.arguments.empty() ? "" : " " + to_string(launch.arguments);
  if (!launch.routine) return fmt::format("kernel {}{}", launch.kernel, arguments);
  const RoutineCall& call = *launch.routine;
  if (call.user) return "function " + call.user->function;
  return fmt::format("{} x {}{}", launch.task_count.to_string(), call.symbol, arguments);
}

std::string instruction_text(const Plan& plan, const Entry& entry, const Instruction& instruction) {
  const auto at = [&](const View& view) { return address_text(plan, view); };
  const Overloaded text{
      [&](const Run& run) {
        const Launch& launch = entry.launches[run.launch];
        return fmt::format("{} ({}) from {}", callee_text(launch), join(launch.operands, ", ", at),
                           to_string(launch.provenance));
      },
      [&](const Reserve& step) {
        return fmt::format("reserve {} bytes at {}", step.bytes.to_string(), at({step.buffer}));
      },
      [](const ReserveForThreads& step) {
        return fmt::format("reserve {} bytes for each thread", step.bytes.to_string());
      },
      [](const Check& step) { return fmt::format("check {} else {}", to_string(step.values), quote(step.failure)); },
      [](const ReadExtent& step) {
        return fmt::format("{} = axis {} of input{}", step.symbol.to_string(), step.axis, step.port);
      },
      [&](const Load& step) { return fmt::format("{} = {}", to_string(step.symbols), at(step.source)); },
      [&](const Store& step) { return fmt::format("{} = {}", at(step.destination), to_string(step.values)); },
      [&](const If& step) { return "if " + at(step.condition); },
      [](const Else& step) { return fmt::format("yield {}; else", to_string(step.yields)); },
      [](const EndIf& step) {
        return fmt::format("yield {}; end with {}", to_string(step.yields), to_string(step.symbols));
      },
      [](const Loop& step) {
        return fmt::format("loop with {} = {}", to_string(step.symbols), to_string(step.initial));
      },
      [&](const While& step) { return "while " + at(step.condition); },
      [](const Repeat& step) { return fmt::format("repeat with {}", to_string(step.next)); },
  };
  return std::visit(text, instruction);
}

}  // namespace

bool Entry::has_static_ports() const {
  const auto is_fixed = [](const PlannedPort& port) { return is_static(port.type.shape); };
  return std::ranges::all_of(inputs, is_fixed) && std::ranges::all_of(outputs, is_fixed);
}

std::optional<int64_t> most_bytes(const Entry& entry, const Type& type) {
  // Far above the limit, and low enough that no product of such is infinite.
  constexpr double kUnbounded = 1e15;
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const Dim& dim : type.shape) bytes *= std::max(dim.range(entry.bounds, {0, kUnbounded}).high, 0.0);
  return bytes <= kMaxTensorBytes ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt;
}

Plan make_plan(const Module& module, const Target& target, const PlanOptions& options) {
  Plan plan{target, module.sources};
  lower_module(module, options, Processor::cpu, plan);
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
    for (const Instruction& instruction : entry.program)
      text += "  " + instruction_text(plan, entry, instruction) + "\n";
  }
  return text;
}

}  // namespace kiln
