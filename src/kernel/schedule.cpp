#include "kernel/schedule.h"

namespace kiln {

int64_t block_count(const Kernel& stencil, const Schedule& schedule) {
  return ceil_div(stencil.extents.back(), schedule.panel_width() * schedule.panels_per_block);
}

int64_t task_count(const ScheduledKernel& scheduled) {
  const auto& [kernel, schedule] = scheduled;
  if (std::holds_alternative<Stencil>(kernel.core)) {
    const int64_t rows = product(std::span(kernel.extents).first(kernel.x_axis()));
    const int64_t tiles = schedule.split_rows ? EvenSplit(kernel.extents[kernel.x_axis()], schedule.pixels).count : 1;
    return block_count(kernel, schedule) * rows * tiles;
  }
  const bool tiled = schedule.vector_axis == 0 && !schedule.vectors_along_reduction;
  return ceil_div(kernel.extents[0], tiled ? schedule.panel_width() : 1);
}

std::string to_string(const ScheduledKernel& scheduled) {
  const Schedule& s = scheduled.schedule;
  std::string text = fmt::format("{}; {} vectors of {}", to_string(scheduled.kernel), s.vectors, s.lanes);
  if (!std::holds_alternative<Stencil>(scheduled.kernel.core)) {
    return text + (s.vectors_along_reduction ? " along the reduction" : fmt::format(" along axis {}", s.vector_axis));
  }
  return text + fmt::format(" by {} pixels, unroll {}, blocks of {}{}{}", s.pixels, s.unroll, s.panels_per_block,
                            s.split_rows ? ", split rows" : "", s.prefetch ? ", prefetch" : "");
}

}  // namespace kiln
