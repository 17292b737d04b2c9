#include "codegen/stencil_tiles.h"

namespace kiln::codegen {
namespace {

/// Neighbouring tiles of a row that can share code.
struct TileRun {
  int64_t first_tile;
  int64_t count;
  int64_t first_x;
  int pixels;
  std::vector<TapGroup> tap_groups;
};

std::vector<TapGroup> tap_groups(const WindowAxis& window, int64_t first_x, int pixels) {
  std::vector<TapGroup> groups;
  for (int64_t tap = 0; tap < window.taps; ++tap) {
    int first = 0;
    int end = pixels;
    while (first < end && !window.reads_input(first_x + first, tap)) ++first;
    while (first < end && !window.reads_input(first_x + end - 1, tap)) --end;
    if (first == end) continue;
    if (!groups.empty() && groups.back() == TapGroup{tap - groups.back().taps, groups.back().taps, first, end}) {
      ++groups.back().taps;
    } else {
      groups.push_back({tap, 1, first, end});
    }
  }
  return groups;
}

std::vector<TileRun> tile_runs(const WindowAxis& window, const EvenSplit& tiles) {
  std::vector<TileRun> runs;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const auto pixels = static_cast<int>(tiles.size_of(tile));
    std::vector<TapGroup> groups = tap_groups(window, tiles.start_of(tile), pixels);
    if (!runs.empty() && runs.back().pixels == pixels && runs.back().tap_groups == groups) {
      ++runs.back().count;
    } else {
      runs.push_back({tile, 1, tiles.start_of(tile), pixels, std::move(groups)});
    }
  }
  return runs;
}

/// Division of numbers that are known not to be negative, which is cheaper.
Val quotient(Val dividend, int64_t divisor) { return convert(convert(dividend, DType::u64) / divisor, DType::i64); }

class StencilLoops {
 public:
  StencilLoops(const Generation& g, const TapRowBody& body)
      : g_(g),
        e_(g.emitter),
        kernel_(g.kernel),
        stencil_(std::get<Stencil>(g.kernel.core)),
        body_(body),
        tiles_(kernel_.extents[kernel_.x_axis()], g.schedule.pixels),
        origin_(e_, kernel_) {}

  void emit() const {
    if (!g_.schedule.split_rows) {
      e_.loop(e_.first_task(), e_.end_task(), [&](Val line) { emit_row(line, e_.index(0), e_.index(tiles_.count)); });
      return;
    }
    const Val end_line = quotient(e_.end_task() + (tiles_.count - 1), tiles_.count);
    e_.loop(quotient(e_.first_task(), tiles_.count), end_line, [&](Val line) {
      emit_row(line, e_.first_task() - line * tiles_.count, e_.end_task() - line * tiles_.count);
    });
  }

 private:
  /// Where a row of one block is, and which vertical taps meet the image there.
  struct Row {
    Cursor at;
    Val number;
    Val block;
    Val first_tap;
    Val end_tap;
  };

  /// Lines count the rows of the first block, then those of the second, and so on.
  Row locate(Val line) const {
    const int64_t rows = product(std::span(kernel_.extents).first(kernel_.x_axis()));
    const Val block = block_count(kernel_, g_.schedule) > 1 ? quotient(line, rows) : e_.index(0);
    const WindowAxis& window = stencil_.vertical;
    Row row{origin_, line - block * rows, block, e_.index(0), e_.index(window.taps)};

    Val y = e_.index(0);
    Val rest = row.number;
    for (int axis = kernel_.y_axis(); axis >= 0; --axis) {
      if (kernel_.extents[axis] == 1) continue;
      const Val outer = axis > 0 ? quotient(rest, kernel_.extents[axis]) : e_.index(0);
      const Val position = rest - outer * kernel_.extents[axis];
      if (axis == kernel_.y_axis()) y = position;
      row.at = row.at.moved(axis, position);
      rest = outer;
    }
    if (window.overhangs(kernel_.extents[kernel_.y_axis()])) {
      const auto taps_above = [&](int64_t input_row) {
        const Val distance = max(e_.index(input_row + window.pad) - y * window.stride, 0);
        return quotient(distance + (window.dilation - 1), window.dilation);
      };
      row.first_tap = taps_above(0);
      row.end_tap = min(taps_above(window.input_extent), window.taps);
    }
    return row;
  }

  void emit_row(Val line, Val first_tile, Val end_tile) const {
    const Row row = locate(line);
    for (const TileRun& run : tile_runs(stencil_.horizontal, tiles_)) {
      e_.loop(max(first_tile, run.first_tile), min(end_tile, run.first_tile + run.count), [&](Val tile) {
        const Val x = (tile - run.first_tile) * run.pixels + run.first_x;
        emit_panels(row, run, row.at.moved(kernel_.x_axis(), x), row.number * tiles_.count + tile);
      });
    }
  }

  void emit_panels(const Row& row, const TileRun& run, const Cursor& at, Val number) const {
    const int64_t width = g_.schedule.panel_width();
    const int64_t whole_panels = kernel_.extents.back() / width;
    const int64_t rest = kernel_.extents.back() % width;
    const Val first = row.block * g_.schedule.panels_per_block;
    const Val end = first + g_.schedule.panels_per_block;
    const auto emit_panel = [&](Val panel, int64_t channels) {
      emit_tile(row, {at.moved(kernel_.channel_axis(), panel * width),
                      run.pixels,
                      pieces_of(channels, g_.schedule.lanes),
                      run.tap_groups,
                      {},
                      number,
                      row.block,
                      panel - first});
    };
    if (whole_panels > 0) e_.loop(first, min(end, whole_panels), [&](Val panel) { emit_panel(panel, width); });
    if (rest > 0) e_.when(e_.index(whole_panels) < end, [&] { emit_panel(e_.index(whole_panels), rest); });
  }

  Val initial_sum(const Cursor& at, const Piece& piece) const {
    if (stencil_.biased) return e_.load(at[kBiasOperand], piece, at.stride(kBiasOperand, kernel_.channel_axis()));
    const DType input = kernel_.operands[kInputOperand].dtype;
    const DType dtype = stencil_.weighted() && is_integer(input) ? DType::i32 : input;
    return e_.constant(dtype, stencil_.kind == Stencil::Kind::max_pool ? lowest_of(dtype) : 0);
  }

  void emit_tile(const Row& row, Tile tile) const {
    std::vector<Val> initial;
    for (const Piece& piece : tile.pieces) initial.push_back(e_.splat(initial_sum(tile.at, piece), piece.lanes));
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      for (const Val& value : initial) tile.sums.emplace_back(value);
    }

    const WindowAxis& window = stencil_.vertical;
    const int64_t weights_per_row = stencil_.horizontal.taps * stencil_.steps() * stencil_.group * tile.panel_width();
    e_.loop(row.first_tap, row.end_tap, [&](Val tap) {
      const Ptr input = tile.at[kInputOperand] + (tap * (window.dilation * window.input_stride) + window.tap_offset(0));
      body_(tile, tap, input, stencil_.weighted() ? tile.at[kWeightsOperand] + tap * weights_per_row : Ptr{});
    });

    std::vector<Val> sums;
    for (const Variable& sum : tile.sums) sums.push_back(sum.get());
    g_.steps.finish({tile.at, kernel_.channel_axis(), tile.pieces, sums, kernel_.x_axis(), tile.pixels});
  }

  const Generation& g_;
  Emitter& e_;
  const Kernel& kernel_;
  const Stencil& stencil_;
  const TapRowBody& body_;
  EvenSplit tiles_;
  Cursor origin_;
};

}  // namespace

void for_each_tap_row(const Generation& generation, const TapRowBody& body) { StencilLoops(generation, body).emit(); }

}  // namespace kiln::codegen
