#include "kernel/schedule.h"

#include <algorithm>

namespace kiln {

Dim row_count(const Kernel& stencil) { return product(std::span(stencil.extents).first(stencil.x_axis())); }

bool rows_share_weights(const Kernel& stencil) {
  return std::ranges::all_of(std::span(stencil.operands[kWeightsOperand].strides).first(stencil.x_axis()),
                             [](Dim stride) { return stride == 0; });
}

Dim tiles_per_row(const Kernel& stencil, const Schedule& schedule) {
  return ceil_div(stencil.extents[stencil.x_axis()], schedule.pixels);
}

Strips::Strips(const Kernel& stencil, const Schedule& schedule)
    : line_axes(schedule.pitch != 0 ? stencil.y_axis() : stencil.x_axis()),
      line_length((stencil.extents[stencil.y_axis()] - 1) * schedule.pitch + stencil.extents[stencil.x_axis()]),
      per_line(ceil_div(line_length, schedule.pixels)),
      length(ceil_div(line_length, per_line)),
      count(product(std::span(stencil.extents).first(line_axes)) * per_line) {}

Dim block_count(const Kernel& stencil, const Schedule& schedule) {
  return ceil_div(stencil.extents.back(), schedule.panel_width() * schedule.panels_per_block);
}

Dim task_count(const ScheduledKernel& scheduled) {
  const auto& [kernel, schedule] = scheduled;
  if (schedule.on_matrix_unit) return block_count(kernel, schedule) * Strips(kernel, schedule).pairs();
  if (std::holds_alternative<Stencil>(kernel.core)) {
    return block_count(kernel, schedule) * row_count(kernel) *
           (schedule.split_rows ? tiles_per_row(kernel, schedule) : 1);
  }
  if (const auto* transform = std::get_if<WinogradTransform>(&kernel.core))
    return kernel.extents[0] * transform->axes[0].tiles * transform->axes[1].tiles;
  if (std::holds_alternative<Chain>(kernel.core)) return product(kernel.extents);
  if (std::holds_alternative<Rows>(kernel.core)) return product(std::span(kernel.extents).first(kernel.rank() - 1));
  const bool tiled = schedule.vector_axis == 0 && !schedule.vectors_along_reduction;
  return ceil_div(kernel.extents[0], tiled ? schedule.panel_width() : 1);
}

std::string to_string(const ScheduledKernel& scheduled) {
  if (std::holds_alternative<Chain>(scheduled.kernel.core)) return to_string(scheduled.kernel);
  const Schedule& s = scheduled.schedule;
  std::string text = fmt::format("{}; {} vectors of {}", to_string(scheduled.kernel), s.vectors, s.lanes);
  if (!std::holds_alternative<Stencil>(scheduled.kernel.core)) {
    return text + (s.vectors_along_reduction ? " along the reduction" : fmt::format(" along axis {}", s.vector_axis));
  }
  return text + fmt::format(" by {} pixels, unroll {}, blocks of {}{}{}{}{}", s.pixels, s.unroll, s.panels_per_block,
                            s.split_rows ? ", split rows" : "", s.prefetch ? ", prefetch" : "",
                            s.early_loads ? ", early loads" : "",
                            s.on_matrix_unit ? fmt::format(", on the matrix unit with pitch {}", s.pitch) : "");
}

}  // namespace kiln
