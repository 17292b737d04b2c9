// A convolution is a matrix product whose left factor is gathered as it is loaded: pixels by terms, times terms by
// channels. A workgroup takes a tile of the result, and brings both factors through workgroup memory a slice of terms
// at a time. Where there are too few pixels to share the weights, a team splits the terms instead.
#include <algorithm>

#include "offload/vulkan/shader_steps.h"
#include "offload/vulkan/stencil_shaders.h"
#include "offload/vulkan/team.h"
#include "support/text.h"

namespace kiln::vulkan {
namespace {

constexpr int64_t kFewestTiledPixels = 8;
constexpr int64_t kSliceTerms = 16;
constexpr int64_t kSliceVectors = kSliceTerms / kLanes;
/// With these the slices take at most 12 KiB of the 16 that every device has.
constexpr int64_t kMostTilePixels = 128;
constexpr int64_t kMostTilePanels = 16;
constexpr int64_t kMostPixelsEach = 8;
constexpr int64_t kSmallestGroup = 64;
/// What a mid-sized GPU runs at once.
constexpr double kBusyInvocations = 8192;

struct Tile {
  int64_t panels;       ///< Invocations along the channels, with one panel each.
  int64_t rows;         ///< Invocations along the pixels.
  int64_t pixels_each;  ///< They lie `rows` apart.

  int64_t pixels() const { return rows * pixels_each; }
  int64_t invocations() const { return panels * rows; }
};

/// The tile that takes the least time, counting the work on its padding, its loads, and a GPU that is left idle.
Tile choose_tile(int64_t batches, int64_t pixels, int64_t panels) {
  constexpr double kCostOfSharedLoad = 2;  // Each in multiply-adds of vectors.
  constexpr double kCostOfFetch = 8;
  Tile best{};
  double least = 0;
  for (int64_t size = kGroupSize; size >= kSmallestGroup; size /= 2) {
    for (int64_t width = kMostTilePanels; width > 0; width /= 2) {
      for (int64_t each = kMostPixelsEach; each > 0; each /= 2) {
        const Tile tile{width, size / width, each};
        if (tile.pixels() > kMostTilePixels) continue;
        const int64_t fetches = ceil_div(tile.pixels() * kSliceVectors, size) + ceil_div(width * kSliceTerms, size);
        const double slice = static_cast<double>(each * kSliceTerms) + kCostOfFetch * static_cast<double>(fetches) +
                             kCostOfSharedLoad * static_cast<double>(kSliceTerms + each * kSliceVectors);
        const auto invocations =
            static_cast<double>(batches * ceil_div(pixels, tile.pixels()) * ceil_div(panels, width) * size);
        const double cost = slice * std::max(invocations, kBusyInvocations);
        if (least == 0 || cost < least) std::tie(best, least) = std::pair(tile, cost);
      }
    }
  }
  return best;
}

class ContractionWriter {
 public:
  ContractionWriter(ShaderWriter writer, const Stencil& stencil)
      : w_(std::move(writer)),
        stencil_(stencil),
        depth_(stencil.depth.constant()),
        terms_(stencil.filter_size().constant()),
        panels_(ceil_div(w_.extent(w_.last_axis()), kLanes)) {
    const Counter positions = w_.positions(w_.last_axis());
    for (int axis = 0; axis < w_.last_axis(); ++axis)
      (w_.stride(kWeightsOperand, axis) != 0 ? batches_ : pixels_).digits.push_back(positions.digits[axis]);
  }

  Shader write() && {
    return pixels_.count() < kFewestTiledPixels || terms_ == 0 ? std::move(*this).write_by_teams()
                                                               : std::move(*this).write_tiled();
  }

 private:
  /// A pixel's window.
  struct Origin {
    std::string address;
    std::string y;
    std::string x;
  };

  Origin origin_in_scope() const {
    return {w_.address(kInputOperand), fmt::format("i{}", w_.kernel().y_axis()),
            fmt::format("i{}", w_.kernel().x_axis())};
  }

  /// Whether four terms in a row are always one vector of the input.
  bool reads_vectors() const {
    return depth_ % kLanes == 0 && stencil_.depth_stride == 1 &&
           w_.is_aligned(kInputOperand, {reach_stride(stencil_.vertical), reach_stride(stencil_.horizontal)});
  }

  static int64_t reach_stride(const WindowAxis& axis) {
    return axis.taps > 1 || axis.pad != 0 ? axis.input_stride.constant() : 0;
  }

  /// Assigns the input of a term, or of four, to `destination` unless there is none.
  void fetch(const std::string& destination, const Origin& origin, const std::string& term, bool as_vector) {
    const WindowAxis& down = stencil_.vertical;
    const WindowAxis& across = stencil_.horizontal;
    w_.line("{{");
    w_.declare({{{"reach_y", down.taps, down.dilation}, {"reach_x", across.taps, across.dilation}, {"deep", depth_}}},
               term);
    std::string exists = fmt::format("{} < {}", term, terms_);
    if (down.overhangs(w_.extent(w_.kernel().y_axis()))) exists += " && " + is_inside(down, origin.y, "reach_y");
    if (across.overhangs(w_.extent(w_.kernel().x_axis()))) exists += " && " + is_inside(across, origin.x, "reach_x");
    const std::string address =
        fmt::format("{} + (reach_y - {}) * {} + (reach_x - {}) * {} + deep * {}", origin.address, down.pad.constant(),
                    reach_stride(down), across.pad.constant(), reach_stride(across), stencil_.depth_stride.constant());
    w_.line("if ({}) {} = {};\n}}", exists, destination,
            as_vector ? w_.vector(kInputOperand, address) : w_.element(kInputOperand, address));
  }

  std::string weights(const std::string& start, const std::string& channel, const std::string& term) const {
    return w_.vector(kWeightsOperand, fmt::format("{} + {} * {} + {} * {}", start, channel,
                                                  w_.stride(kWeightsOperand, w_.last_axis()), term, kLanes));
  }

  Shader write_by_teams() && {
    Team team(w_, w_.positions(w_.kernel().rank()), terms_, Team::Neighbours::terms);
    w_.declare_lanes();
    const std::string sums = team.fold(Op::add, [&] {
      const std::string input = w_.let("float", "0");
      if (terms_ > 0) fetch(input, origin_in_scope(), "term", /*as_vector=*/false);
      return input + " * " + weights(w_.address(kWeightsOperand), fmt::format("i{}", w_.last_axis()), "term");
    });
    w_.line("if (!leads) return;");
    write_epilogue(w_, sums);
    return std::move(w_).finish(team.groups());
  }

  Shader write_tiled() && {
    const Tile tile = choose_tile(batches_.count(), pixels_.count(), panels_);
    Counter tiles = batches_;
    tiles.digits.push_back({"first_pixel", ceil_div(pixels_.count(), tile.pixels()), tile.pixels()});
    tiles.digits.push_back({"first_panel", ceil_div(panels_, tile.panels), tile.panels});
    w_.declare(tiles, "group");
    w_.declare({{{"row", tile.rows}, {"panel", tile.panels}}}, "local");
    // The odd length of their rows spreads the writes over the banks.
    w_.share("inputs", kSliceVectors * (tile.pixels() + 1));
    w_.share("weights", kSliceTerms * (tile.panels + 1));
    const std::vector<Origin> origins = find_origins(tile);
    w_.line("vec4 sums[{}];", tile.pixels_each);
    for (int64_t i = 0; i < tile.pixels_each; ++i) w_.line("sums[{}] = vec4(0);", i);

    w_.line("for (int first_term = 0; first_term < {}; first_term += {}) {{", terms_, kSliceTerms);
    stage_inputs(tile, origins);
    stage_weights(tile);
    w_.line("barrier();");
    multiply_slice(tile);
    w_.line("barrier();\n}}");

    w_.line("int i{} = (first_panel + panel) * {};", w_.last_axis(), kLanes);
    w_.line("if (i{} >= {}) return;", w_.last_axis(), w_.extent(w_.last_axis()));
    w_.declare_lanes();
    w_.line("for (int own = 0; own < {}; ++own) {{", tile.pixels_each);
    w_.line("int pixel = first_pixel + row + own * {};\nif (pixel < {}) {{", tile.rows, pixels_.count());
    w_.declare(pixels_, "pixel");
    write_epilogue(w_, "sums[own]");
    w_.line("}}\n}}");
    return std::move(w_).finish(tiles.count(), tile.invocations());
  }

  /// An invocation fetches for the same pixels in every slice. Those past the end repeat the last.
  std::vector<Origin> find_origins(const Tile& tile) {
    std::vector<Origin> origins;
    for (int64_t first = 0; first < tile.pixels(); first += tile.invocations() / kSliceVectors) {
      const std::string held = w_.let("ivec3", "ivec3(0)");
      w_.line("{{");
      w_.declare(pixels_,
                 fmt::format("min(first_pixel + {} + local / {}, {})", first, kSliceVectors, pixels_.count() - 1));
      const Origin origin = origin_in_scope();
      w_.line("{} = ivec3({}, {}, {});\n}}", held, origin.address, origin.y, origin.x);
      origins.push_back({held + "[0]", held + "[1]", held + "[2]"});
    }
    return origins;
  }

  void stage_inputs(const Tile& tile, const std::vector<Origin>& origins) {
    const std::string part = w_.let("int", fmt::format("local & {}", kSliceVectors - 1));
    const std::string term = w_.let("int", fmt::format("first_term + {} * {}", part, kLanes));
    for (int64_t i = 0; i < std::ssize(origins); ++i) {
      const std::string pixel =
          w_.let("int", fmt::format("{} + local / {}", i * tile.invocations() / kSliceVectors, kSliceVectors));
      w_.line("if ({} < {}) {{", pixel, tile.pixels());
      const std::string value = w_.let("vec4", "vec4(0)");
      if (reads_vectors()) {
        fetch(value, origins[i], term, /*as_vector=*/true);
      } else {
        for (int64_t lane = 0; lane < kLanes; ++lane)
          fetch(fmt::format("{}[{}]", value, lane), origins[i], fmt::format("{} + {}", term, lane),
                /*as_vector=*/false);
      }
      w_.line("inputs[{} * {} + {}] = {};\n}}", part, tile.pixels() + 1, pixel, value);
    }
  }

  void stage_weights(const Tile& tile) {
    const std::string step = w_.let("int", fmt::format("local & {}", kSliceTerms - 1));
    const std::string term = w_.let("int", "first_term + " + step);
    for (int64_t first = 0; first < tile.panels; first += tile.invocations() / kSliceTerms) {
      const std::string panel = w_.let("int", fmt::format("{} + local / {}", first, kSliceTerms));
      w_.line("if ({} < {}) {{", panel, tile.panels);
      const std::string value = w_.let("vec4", "vec4(0)");
      const std::string channel = fmt::format("min(first_panel + {}, {}) * {}", panel, panels_ - 1, kLanes);
      w_.line("if ({} < {}) {} = {};", term, terms_, value, weights(w_.address(kWeightsOperand), channel, term));
      w_.line("weights[{} * {} + {}] = {};\n}}", step, tile.panels + 1, panel, value);
    }
  }

  void multiply_slice(const Tile& tile) {
    w_.line("for (int part = 0; part < {}; ++part) {{", ceil_div(std::min(terms_, kSliceTerms), kLanes));
    std::vector<std::string> factors;
    for (int64_t lane = 0; lane < kLanes; ++lane)
      factors.push_back(
          w_.let("vec4", fmt::format("weights[(part * {} + {}) * {} + panel]", kLanes, lane, tile.panels + 1)));
    for (int64_t own = 0; own < tile.pixels_each; ++own) {
      const std::string input =
          w_.let("vec4", fmt::format("inputs[part * {} + row + {}]", tile.pixels() + 1, own * tile.rows));
      for (int64_t lane = 0; lane < kLanes; ++lane)
        w_.line("sums[{0}] = fma(vec4({1}[{2}]), {3}, sums[{0}]);", own, input, lane, factors[lane]);
    }
    w_.line("}}");
  }

  ShaderWriter w_;
  const Stencil& stencil_;
  int64_t depth_;
  int64_t terms_;
  int64_t panels_;
  Counter batches_;  // The axes along which the weights change.
  Counter pixels_;
};

}  // namespace

Shader write_contraction(ShaderWriter writer, const Stencil& stencil) {
  return ContractionWriter(std::move(writer), stencil).write();
}

}  // namespace kiln::vulkan
