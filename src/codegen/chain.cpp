// A loop around calls of other kernels.
#include "codegen/compile_kernel.h"
#include "codegen/generators.h"

namespace kiln::codegen {

void generate_chain(const Generation& generation) {
  Emitter& e = generation.emitter;
  const Shape& trips = generation.kernel.extents;
  const auto& chain = std::get<Chain>(generation.kernel.core);
  SymbolValues symbols;
  for (size_t i = 0; i < chain.symbols.size(); ++i) symbols[chain.symbols[i]] = e.index(argument_symbol(i));

  e.loop(e.first_task(), e.end_task(), [&](Val task) {
    // By number of loops: whether the last of them has just moved on, as it has for this thread's first task.
    std::vector<Val> moved(trips.size() + 1, e.constant(DType::boolean, 1));
    Val rest = task;
    for (int64_t axis = std::ssize(trips) - 1; axis >= 0; --axis) {
      const Val extent = e.index(trips[axis], symbols);
      const Val outer = quotient(rest, extent);
      const Val position = rest - outer * extent;
      symbols[loop_index(axis).to_string()] = position;
      moved[axis] = equal(task, e.first_task()) | (moved[axis + 1] & equal(position, 0));
      rest = outer;
    }
    for (const Stage& stage : chain.stages) {
      const Val first = e.index(stage.first_task, symbols);
      const Val end = e.index(stage.end_task, symbols);
      e.when(moved[stage.loops] & (first < end), [&] {
        std::vector<Ptr> operands;
        for (const auto& [operand, bytes] : stage.operands) {
          const Ptr base = operand == Stage::kThreadScratch ? e.thread_scratch() : e.operand(operand, DType::u8);
          operands.push_back(base + e.index(bytes, symbols));
        }
        std::vector<Val> arguments;
        for (const Dim argument : stage.arguments) arguments.push_back(e.index(argument, symbols));
        e.call_kernel(kernel_symbol(*stage.kernel, e.target()), operands, arguments, first, end);
      });
    }
  });
}

}  // namespace kiln::codegen
