// The loops that contractions and windows share. From the outside in: blocks of channels, rows, tiles along the
// row, panels of channels.
//
// Padding is never read. Rows above and below the image shorten the loop over the taps at run time; tiles that
// overhang its sides get code of their own, which leaves the missing taps out. A row whose width only the run knows
// has no overhang, and code for each size of tile.
#pragma once

#include "codegen/generators.h"

namespace kiln::codegen {

/// Neighbouring horizontal taps that meet the image for the same pixels of a tile, [first_pixel, end_pixel).
struct TapGroup {
  int64_t first_tap;
  int64_t taps;
  int first_pixel;
  int end_pixel;

  bool operator==(const TapGroup&) const = default;
};

/// Some pixels of a row by one panel of channels, with the sums in registers.
struct Tile {
  Cursor at;
  int pixels;
  std::vector<Piece> pieces;
  std::vector<TapGroup> tap_groups;
  std::vector<Variable> sums{};

  Val number{};  ///< Counts the tiles that meet one block.
  Val block{};
  Val panel{};  ///< Counts from the start of the block.

  const Variable& sum(int pixel, size_t piece) const { return sums[pixel * pieces.size() + piece]; }
  /// The panel's channels, with those that fill up its last vector.
  int64_t panel_width() const { return std::ssize(pieces) * pieces[0].lanes; }
};

/// Adds one row of taps to a tile's sums. `input` is that row at the tile's first pixel, before the horizontal
/// tap's offset; `weights` are that row's, if the stencil has any.
using TapRowBody = std::function<void(const Tile& tile, Val tap_row, Ptr input, Ptr weights)>;

/// Emits the whole kernel around `body`: the loops, the start of the sums, and the steps.
void for_each_tap_row(const Generation& generation, const TapRowBody& body);

}  // namespace kiln::codegen
