#include "plan/winograd_cost.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernel/kernel.h"

namespace kiln {
namespace {

constexpr double kMultiplyAddsPerCycle = 2;
constexpr double kBytesPerCycleBeyondLevel2 = 5;
/// To load or store one vector of a plane, with its share of the transform's arithmetic.
constexpr double kCyclesPerTransformedVector = 3.5;
/// Starting and storing a register tile's sums, in steps along the depth.
constexpr double kStepsOfOverhead = 6;
/// It has to be worth the larger weights and the rounding.
constexpr double kLeastGain = 1.12;

/// Rounding grows quickly with the points, and multiplies across the axes.
constexpr int64_t kMostPointsOfTwoAxes = 6;
constexpr int64_t kMostPointsOfOneAxis = 8;

/// Work and memory traffic overlap, but never entirely.
double overlapped(double a, double b) { return std::max(a, b) + 0.3 * std::min(a, b); }

std::vector<WinogradAxis> candidates(const WindowAttrs& window, const Shape& result, int axis) {
  const int64_t taps = window.size[axis];
  if (taps == 1) return {{1, 1, window.pad_before[axis], result[axis + 1]}};
  std::vector<WinogradAxis> all;
  for (int64_t points = 4; points <= (window.size[1 - axis] == 1 ? kMostPointsOfOneAxis : kMostPointsOfTwoAxes);
       points += 2) {
    const int64_t outputs = points - taps + 1;
    if (outputs > 1) all.push_back({outputs, taps, window.pad_before[axis], ceil_div(result[axis + 1], outputs)});
  }
  return all;
}

class WinogradModel {
 public:
  WinogradModel(const Shape& result, int64_t depth, const Target& target)
      : result_(result),
        batch_(result[0].is_constant() ? static_cast<double>(result[0].constant()) : 1),
        depth_(static_cast<double>(depth)),
        channels_(result[3].constant()),
        lanes_(target.vectors.lanes()),
        cache_(static_cast<double>(target.caches.level2)) {}

  double direct_cycles(const WindowAttrs& window) const {
    const double pixels = batch_ * typical(result_[1]) * typical(result_[2]);
    // Rows of taps that meet the padding are skipped. So are those at the sides, but their weights are still loaded.
    const double pad = typical(window.pad_before[0]);
    const double taps = static_cast<double>(window.size[1]) *
                        std::max(static_cast<double>(window.size[0]) - pad * (pad + 1) / typical(result_[1]), 1.0);
    return overlapped(pixels * taps * depth_ * vectors(channels_) / kMultiplyAddsPerCycle,
                      weight_bytes(product(window.size)) / kBytesPerCycleBeyondLevel2);
  }

  int64_t tile_count(const std::array<WinogradAxis, 2>& axes) const {
    return static_cast<int64_t>(std::max(batch_ * typical(axes[0].tiles) * typical(axes[1].tiles), 1.0));
  }

  /// The widest block whose products stay in the cache beside the transformed inputs.
  int64_t channels_per_block(int64_t planes, int64_t tiles) const {
    int64_t chosen = channels_;
    for (int64_t width = channels_ / lanes_ * lanes_; width >= std::max<int64_t>(32, 3 * lanes_); width -= lanes_) {
      if (plane_bytes(planes, tiles, static_cast<double>(chosen)) <= cache_ / 4) break;
      if (channels_ % width == 0) chosen = width;
    }
    return chosen;
  }

  double cycles(const WinogradChoice& choice) const {
    const int64_t planes = choice.axes[0].points() * choice.axes[1].points();
    const int64_t all_tiles = tile_count(choice.axes);
    const int64_t tiles = choice.tiles_per_block.value_or(all_tiles);
    const auto blocks = static_cast<double>(ceil_div(all_tiles, tiles));
    const auto rows = static_cast<double>(planes * tiles);
    const double inputs = plane_bytes(planes, tiles, depth_);
    const double products = plane_bytes(planes, tiles, static_cast<double>(choice.channels_per_block));
    const double passes = static_cast<double>(channels_) / static_cast<double>(choice.channels_per_block);

    // Weights that do not stay in the cache sweep through it, and push the planes out the sooner.
    const double weights = weight_bytes(planes);
    const bool keeps_weights = weights + inputs + products <= 0.75 * cache_;
    const double spilled =
        std::clamp((inputs + products + (keeps_weights ? 0 : weights / passes)) / cache_ - 0.6, 0.0, 1.0);
    const double traffic = (keeps_weights ? weights / blocks : weights) + spilled * inputs * passes / 2;
    // A row of weights that meets few tiles takes longer to load than to use.
    const double starved = 1 + 1.5 / static_cast<double>(tiles);
    const double arithmetic = rows * (depth_ + kStepsOfOverhead) * vectors(channels_) / kMultiplyAddsPerCycle * starved;
    const double transforms =
        rows * (vectors(static_cast<int64_t>(depth_)) + vectors(channels_)) * kCyclesPerTransformedVector +
        spilled * (inputs + products * passes / 2) / kBytesPerCycleBeyondLevel2;
    // Two threads should find equal shares.
    const double uneven = blocks > 1 && std::fmod(blocks, 2) != 0 ? 1 + 0.25 / blocks : 1;
    return blocks * uneven * (overlapped(arithmetic, traffic / kBytesPerCycleBeyondLevel2) + transforms);
  }

 private:
  double vectors(int64_t count) const { return static_cast<double>(ceil_div(count, lanes_)); }
  double weight_bytes(int64_t taps) const { return plane_bytes(taps, channels_, depth_); }
  static double plane_bytes(int64_t planes, int64_t rows, double width) {
    return static_cast<double>(planes * rows) * width * sizeof(float);
  }

  const Shape& result_;
  double batch_;
  double depth_;
  int64_t channels_;
  int64_t lanes_;
  double cache_;
};

using Method = std::optional<WinogradChoice>;

std::string method_name(const Method& method) {
  if (!method) return "direct";
  return fmt::format("winograd {}x{}{}", method->axes[0].outputs, method->axes[1].outputs,
                     method->tiles_per_block ? fmt::format(" in blocks of {}", *method->tiles_per_block) : "");
}

/// The best of each size of tile goes first, since the model is least sure between those.
std::vector<Method> in_order_of_promise(const std::multimap<double, Method>& by_cycles) {
  std::vector<Method> methods;
  std::vector<Method> rest;
  const auto tile_of = [](const Method& method) {
    return method ? Ints{method->axes[0].outputs, method->axes[1].outputs} : Ints();
  };
  for (const auto& [cycles, method] : by_cycles)
    (std::ranges::count(methods, tile_of(method), tile_of) == 0 ? methods : rest).push_back(method);
  methods.insert(methods.end(), rest.begin(), rest.end());
  return methods;
}

}  // namespace

std::optional<WinogradChoice> choose_winograd(const WindowAttrs& window, const Shape& result, int64_t depth,
                                              const Target& target, const Chooser& chooser) {
  constexpr int64_t kBlockSizes[] = {12, 18, 24, 30, 42, 54, 72, 102, 144, 204};
  const WinogradModel model(result, depth, target);
  std::multimap<double, Method> by_cycles = {{model.direct_cycles(window) / kLeastGain, std::nullopt}};
  const auto consider = [&](const std::array<WinogradAxis, 2>& axes, std::optional<int64_t> tiles) {
    const int64_t planes = axes[0].points() * axes[1].points();
    const WinogradChoice choice{axes, tiles, model.channels_per_block(planes, tiles.value_or(model.tile_count(axes)))};
    by_cycles.emplace(model.cycles(choice), choice);
  };
  for (const WinogradAxis& vertical : candidates(window, result, 0)) {
    for (const WinogradAxis& horizontal : candidates(window, result, 1)) {
      const int64_t all = model.tile_count({vertical, horizontal});
      consider({vertical, horizontal}, std::nullopt);
      for (const int64_t most : kBlockSizes) {
        if (most < all) consider({vertical, horizontal}, ceil_div(all, ceil_div(all, most)));
      }
    }
  }
  const auto subject = [&] {
    return fmt::format("convolution {}, window {}x{}, depth {}", extents_text(result), window.size[0], window.size[1],
                       depth);
  };
  return chooser.choose(
      Aspect::algorithm, subject, by_cycles.begin()->second, [&] { return in_order_of_promise(by_cycles); },
      method_name);
}

}  // namespace kiln
