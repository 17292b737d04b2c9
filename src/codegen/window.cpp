// Depthwise convolutions and pools. A row of weights sits in registers while the input's columns pass by, and
// each column is loaded once for all the pixels whose windows hold it.
#include <map>

#include "codegen/instructions.h"
#include "codegen/stencil_tiles.h"

namespace kiln::codegen {
namespace {

/// With more taps than this the weights would crowd the sums out of the registers, so the taps become a loop.
constexpr int64_t kMostTapsInRegisters = 7;

class WindowTile {
 public:
  WindowTile(const Generation& g, const Tile& tile)
      : e_(g.emitter),
        stencil_(std::get<Stencil>(g.kernel.core)),
        window_(stencil_.horizontal),
        tile_(tile),
        channel_stride_(tile.at.stride(kInputOperand, g.kernel.channel_axis())) {}

  void add_tap_row(Ptr input, Ptr weights) const {
    if (window_.taps <= kMostTapsInRegisters) {
      add_taps(tile_.tap_groups, input, weights);
      return;
    }
    for (const TapGroup& group : tile_.tap_groups) {
      e_.loop(group.taps, [&](Val tap) {
        add_taps({{group.first_tap, 1, group.first_pixel, group.end_pixel}},
                 input + tap * (window_.dilation * window_.input_stride),
                 stencil_.weighted() ? weights + tap * tile_.panel_width() : weights);
      });
    }
  }

 private:
  struct Use {
    int pixel;
    int64_t tap;
  };

  void add_taps(const std::vector<TapGroup>& groups, Ptr input, Ptr weights) const {
    std::map<int64_t, std::vector<Use>> uses_by_column;
    for (const TapGroup& group : groups) {
      for (int64_t tap = group.first_tap; tap < group.first_tap + group.taps; ++tap) {
        for (int pixel = group.first_pixel; pixel < group.end_pixel; ++pixel) {
          uses_by_column[pixel * window_.stride + tap * window_.dilation - window_.pad.constant()].push_back(
              {pixel, tap});
        }
      }
    }
    for (size_t i = 0; i < tile_.pieces.size(); ++i) {
      const Piece& piece = tile_.pieces[i];
      std::map<int64_t, Val> loaded_weights;
      const auto weight = [&](int64_t tap) {
        const auto [entry, is_new] = loaded_weights.try_emplace(tap);
        if (is_new) entry->second = load_weights(weights + tap * tile_.panel_width(), piece);
        return entry->second;
      };
      for (const auto& [column, uses] : uses_by_column) {
        const Val value = e_.load(input + column * window_.input_stride, piece, channel_stride_);
        for (const auto [pixel, tap] : uses) {
          const Variable& sum = tile_.sum(pixel, i);
          sum.set(
              e_.in_order(stencil_.weighted() ? add_product(sum.get(), value, weight(tap)) : pool(sum.get(), value)));
        }
      }
    }
  }

  Val load_weights(Ptr row, const Piece& piece) const {
    const Val stored = e_.load(row, {piece.start, piece.lanes, piece.lanes});
    return is_float(stored.dtype) ? stored : convert(stored, DType::i32) - stencil_.weight_zero_point;
  }

  static Val add_product(Val sum, Val value, Val weight) {
    return is_float(sum.dtype) ? add_float_products(sum, value, weight) : add_narrow_products(sum, value, weight);
  }

  Val pool(Val total, Val value) const {
    return stencil_.kind == Stencil::Kind::max_pool ? max(total, value) : total + value;
  }

  Emitter& e_;
  const Stencil& stencil_;
  const WindowAxis& window_;
  const Tile& tile_;
  Dim channel_stride_;
};

}  // namespace

void generate_window(const Generation& generation) {
  for_each_tap_row(generation, [&](const Tile& tile, Val /*tap_row*/, Ptr input, Ptr weights) {
    WindowTile(generation, tile).add_tap_row(input, weights);
  });
}

}  // namespace kiln::codegen
