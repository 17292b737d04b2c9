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
  const auto reads_input = [&](int64_t position, int64_t tap) {
    const int64_t source = position * window.stride + tap * window.dilation - window.pad.constant();
    return !window.input_extent.is_constant() || (source >= 0 && source < window.input_extent.constant());
  };
  std::vector<TapGroup> groups;
  for (int64_t tap = 0; tap < window.taps; ++tap) {
    int first = 0;
    int end = pixels;
    while (first < end && !reads_input(first_x + first, tap)) ++first;
    while (first < end && !reads_input(first_x + end - 1, tap)) --end;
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

class StencilLoops {
 public:
  StencilLoops(const Generation& g, const TapRowBody& body)
      : g_(g),
        e_(g.emitter),
        kernel_(g.kernel),
        stencil_(std::get<Stencil>(g.kernel.core)),
        body_(body),
        tiles_(tiles_per_row(kernel_, g.schedule)),
        origin_(e_, kernel_) {}

  void emit() const {
    if (!g_.schedule.split_rows) {
      e_.loop(e_.first_task(), e_.end_task(), [&](Val line) { emit_row(line, e_.index(0), e_.index(tiles_)); });
      return;
    }
    const Val end_line = quotient(e_.end_task() + (tiles_ - 1), tiles_);
    e_.loop(quotient(e_.first_task(), tiles_), end_line,
            [&](Val line) { emit_row(line, e_.first_task() - line * tiles_, e_.end_task() - line * tiles_); });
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
    const Dim rows = row_count(kernel_);
    const Val block = block_count(kernel_, g_.schedule) != 1 ? quotient(line, rows) : e_.index(0);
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
      const auto taps_above = [&](Dim input_row) {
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
    const Dim width = kernel_.extents[kernel_.x_axis()];
    if (!width.is_constant()) return emit_row_of_any_width(row, max(first_tile, 0), min(end_tile, e_.index(tiles_)));
    for (const TileRun& run : tile_runs(stencil_.horizontal, EvenSplit(width.constant(), g_.schedule.pixels))) {
      e_.loop(max(first_tile, run.first_tile), min(end_tile, run.first_tile + run.count), [&](Val tile) {
        const Val x = (tile - run.first_tile) * run.pixels + run.first_x;
        emit_panels(row, run, row.at.moved(kernel_.x_axis(), x), row.number * tiles_ + tile);
      });
    }
  }

  /// The same split as EvenSplit's.
  void emit_row_of_any_width(const Row& row, Val first_tile, Val end_tile) const {
    const Dim width = kernel_.extents[kernel_.x_axis()];
    const Val size = e_.index(floor_div(width, tiles_));
    const Val larger = e_.index(floor_mod(width, tiles_));
    e_.loop(first_tile, end_tile, [&](Val tile) {
      const Cursor at = row.at.moved(kernel_.x_axis(), tile * size + min(tile, larger));
      const Val tile_size = size + convert(tile < larger, DType::i64);
      for (int pixels = g_.schedule.pixels; pixels > 0; --pixels) {
        TileRun run{.first_tile = 0, .count = 1, .first_x = 0, .pixels = pixels, .tap_groups = {}};
        if (stencil_.horizontal.taps > 0) run.tap_groups.push_back({0, stencil_.horizontal.taps, 0, pixels});
        e_.when(equal(tile_size, pixels), [&] { emit_panels(row, run, at, row.number * tiles_ + tile); });
      }
    });
  }

  void emit_panels(const Row& row, const TileRun& run, const Cursor& at, Val number) const {
    const int lanes = g_.schedule.lanes;
    const int64_t width = g_.schedule.panel_width();
    const Dim whole_panels = floor_div(kernel_.extents.back(), width);
    const Dim rest = floor_mod(kernel_.extents.back(), width);
    const Val whole = e_.index(whole_panels);
    const Val first = row.block * g_.schedule.panels_per_block;
    const Val end = first + g_.schedule.panels_per_block;
    const auto emit_panel = [&](Val panel, Val channel, std::vector<Piece> pieces) {
      emit_tile(row, {at.moved(kernel_.channel_axis(), channel),
                      run.pixels,
                      std::move(pieces),
                      run.tap_groups,
                      {},
                      number,
                      row.block,
                      panel - first});
    };
    if (whole_panels != 0)
      e_.loop(first, min(end, whole), [&](Val panel) { emit_panel(panel, panel * width, pieces_of(width, lanes)); });
    if (rest == 0) return;
    e_.when(whole < end, [&] {
      if (rest.is_constant()) return emit_panel(whole, whole * width, pieces_of(rest.constant(), lanes));
      e_.loop_over_vectors(rest, lanes,
                           [&](Val done, const Piece& piece) { emit_panel(whole, whole * width + done, {piece}); });
    });
  }

  /// A float bias that differs from pixel to pixel is the sum of a filter's earlier parts. Starting from it would round
  /// every product to its last digit.
  bool adds_bias_last() const {
    if (!stencil_.biased) return false;
    const Operand& bias = kernel_.operands[kBiasOperand];
    return is_float(bias.dtype) && bias.strides[kernel_.x_axis()] != 0;
  }

  Val load_bias(const Cursor& at, const Piece& piece) const {
    return e_.splat(e_.load(at[kBiasOperand], piece, at.stride(kBiasOperand, kernel_.channel_axis())), piece.lanes);
  }

  Val initial_sum(const Cursor& at, const Piece& piece) const {
    if (stencil_.biased && !adds_bias_last()) return load_bias(at, piece);
    const DType input = kernel_.operands[kInputOperand].dtype;
    DType dtype = input == DType::bf16 ? DType::f32 : input;
    if (stencil_.weighted() && is_integer(input)) dtype = DType::i32;
    return e_.constant(dtype, stencil_.kind == Stencil::Kind::max_pool ? lowest_of(dtype) : 0);
  }

  /// While pairs of pixels are multiplied together, each register holds two channels of both. This is its own inverse.
  void exchange_halves(const Tile& tile) const {
    for (int pixel = 0; stencil_.group == kPairedGroup && pixel + 1 < tile.pixels; pixel += 2) {
      for (size_t i = 0; i < tile.pieces.size(); ++i) {
        const Val first = tile.sum(pixel, i).get();
        const Val second = tile.sum(pixel + 1, i).get();
        tile.sum(pixel, i).set(e_.shuffle(first, second, std::array{0, 1, 4, 5}));
        tile.sum(pixel + 1, i).set(e_.shuffle(first, second, std::array{2, 3, 6, 7}));
      }
    }
  }

  void emit_tile(const Row& row, Tile tile) const {
    for (int64_t pixel = 0; pixel < tile.pixels; ++pixel) {
      const Cursor at = tile.at.moved(kernel_.x_axis(), pixel);
      for (const Piece& piece : tile.pieces) tile.sums.emplace_back(e_.splat(initial_sum(at, piece), piece.lanes));
    }

    exchange_halves(tile);
    const WindowAxis& window = stencil_.vertical;
    const Dim weights_per_row = stencil_.horizontal.taps * stencil_.steps() * stencil_.group * tile.panel_width();
    e_.loop(row.first_tap, row.end_tap, [&](Val tap) {
      const Ptr input = tile.at[kInputOperand] + (tap * (window.dilation * window.input_stride) + window.tap_offset(0));
      body_(tile, tap, input, stencil_.weighted() ? tile.at[kWeightsOperand] + tap * weights_per_row : Ptr{});
    });

    exchange_halves(tile);
    std::vector<Val> sums;
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      const Cursor at = tile.at.moved(kernel_.x_axis(), pixel);
      for (size_t i = 0; i < tile.pieces.size(); ++i) {
        const Val sum = tile.sum(pixel, i).get();
        sums.push_back(adds_bias_last() ? sum + load_bias(at, tile.pieces[i]) : sum);
      }
    }
    g_.steps.finish({tile.at, kernel_.channel_axis(), tile.pieces, sums, kernel_.x_axis(), tile.pixels});
  }

  const Generation& g_;
  Emitter& e_;
  const Kernel& kernel_;
  const Stencil& stencil_;
  const TapRowBody& body_;
  Dim tiles_;  // In a row.
  Cursor origin_;
};

}  // namespace

void for_each_tap_row(const Generation& generation, const TapRowBody& body) { StencilLoops(generation, body).emit(); }

}  // namespace kiln::codegen
