#include "kernel/chain.h"

#include "kernel/schedule.h"
#include "support/text.h"

namespace kiln {

Dim loop_index(int64_t axis) { return Dim::symbol(fmt::format("_loop{}", axis)); }

Symbols symbols_of(const Stage& stage) {
  Symbols symbols;
  for (const Stage::Place& place : stage.operands) place.bytes.collect_symbols(symbols);
  for (const Dim dim : stage.arguments) dim.collect_symbols(symbols);
  stage.first_task.collect_symbols(symbols);
  stage.end_task.collect_symbols(symbols);
  return symbols;
}

std::string to_string(const Chain& chain) {
  const auto place_text = [](const Stage::Place& place) {
    const std::string base = place.operand == Stage::kThreadScratch ? "thread" : fmt::format("#{}", place.operand);
    return base + "+" + place.bytes.to_string();
  };
  const auto stage_text = [&](const Stage& stage) {
    return fmt::format("{{within {} loops, tasks {} to {} on ({}) with {}: {}}}", stage.loops,
                       stage.first_task.to_string(), stage.end_task.to_string(), join(stage.operands, ", ", place_text),
                       to_string(stage.arguments), to_string(*stage.kernel));
  };
  return fmt::format(" of [{}] {}", join(chain.symbols, ", "), join(chain.stages, " ", stage_text));
}

}  // namespace kiln
