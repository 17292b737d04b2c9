// One generator for each family of kernels. Each emits the loops over tasks [first_task, end_task).
#pragma once

#include "codegen/step_emitter.h"
#include "kernel/schedule.h"

namespace kiln::codegen {

struct Generation {
  Emitter& emitter;
  const Kernel& kernel;
  const Schedule& schedule;
  const StepEmitter& steps;
};

void generate_map(const Generation& generation);
void generate_rows(const Generation& generation);
void generate_reduction(const Generation& generation);
void generate_chain(const Generation& generation);
void generate_contraction(const Generation& generation);
void generate_matrix_contraction(const Generation& generation);
void generate_winograd_transform(const Generation& generation);
/// Depthwise convolutions and pools.
void generate_window(const Generation& generation);

}  // namespace kiln::codegen
