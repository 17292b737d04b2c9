#pragma once

#include "kernel/kernel.h"

namespace kiln {

constexpr int64_t kMatrixRows = 16;

/// How a kernel's iteration is cut up. No choice here changes which values are added in which order for a
/// stencil, and none depends on the number of threads.
struct Schedule {
  int lanes = 1;    ///< Elements in one vector.
  int vectors = 1;  ///< Vectors side by side in a tile. For a stencil they make one panel of channels.

  // Maps and reductions.
  int vector_axis = 0;
  bool vectors_along_reduction = false;  ///< The vectors run along the last reduced axis instead.

  // Stencils.
  int pixels = 1;                ///< The most positions along x in a tile.
  int unroll = 1;                ///< Steps along the depth in one trip of the innermost loop.
  int64_t panels_per_block = 1;  ///< All pixels meet one block of panels before the next block starts.
  bool split_rows = false;       ///< A task is one tile, not one row of tiles.
  bool prefetch = false;         ///< Fetch the next block's weights while working on this one.

  /// Load each register again as soon as it is free, long before its next use, for a core that would wait.
  bool early_loads = false;

  /// Then `pixels` is the longest strip, and `unroll` the steps that one instruction takes. See matrix_contraction.cpp.
  bool on_matrix_unit = false;

  /// If not 0, the input's rows lie this many pixels apart, and strips run on from row to row, through the gaps.
  int64_t pitch = 0;

  int64_t panel_width() const { return int64_t{lanes} * vectors; }
};

struct ScheduledKernel {
  Kernel kernel;
  Schedule schedule;
};

/// Tiles of equal size, or nearly: the first `larger` of `count` hold one position more than `size`.
struct EvenSplit {
  int64_t count;
  int64_t size;
  int64_t larger;

  EvenSplit(int64_t extent, int64_t most)
      : count(ceil_div(extent, most)), size(extent / count), larger(extent % count) {}

  int64_t size_of(int64_t tile) const { return size + (tile < larger ? 1 : 0); }
  int64_t start_of(int64_t tile) const { return tile * size + std::min(tile, larger); }
};

Dim row_count(const Kernel& stencil);
bool rows_share_weights(const Kernel& stencil);
Dim tiles_per_row(const Kernel& stencil, const Schedule& schedule);
Dim block_count(const Kernel& stencil, const Schedule& schedule);

/// How the matrix unit's strips cover the pixels. A line is a row or, with a pitch, all rows of an image.
struct Strips {
  int line_axes;  ///< The leading axes that count lines.
  Dim line_length;
  Dim per_line;
  Dim length;
  Dim count;

  Strips(const Kernel& stencil, const Schedule& schedule);
  Dim pairs() const { return ceil_div(count, 2); }
};

/// A launch covers tasks [0, task_count). Tasks are independent, and any range of them may run on any thread.
Dim task_count(const ScheduledKernel& scheduled);

std::string to_string(const ScheduledKernel& scheduled);

}  // namespace kiln
