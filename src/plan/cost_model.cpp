#include "plan/cost_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "support/text.h"

namespace kiln {
namespace {

// A generic out-of-order core.
constexpr double kMultiplyAddsPerCycle = 2;
constexpr auto kOperationsPerCycle = static_cast<int64_t>(2 * kMultiplyAddsPerCycle);

constexpr double kLevel2BytesPerCycle = 24;
constexpr double kCyclesToStoreMatrix = 40;
constexpr int64_t kCyclesToJoinThreads = 5000;

constexpr int kNarrowestVector = 4;
constexpr int kMostVectors = 8;
constexpr int kMostPixels = 14;
constexpr int64_t kCacheWay = 4096;
constexpr int64_t kMostPixelsInOneSet = 7;
/// A row whose width only the run knows needs code for every size of tile up to the largest.
constexpr int kMostPixelsOfAnyWidth = 8;
/// Such a row's tile has to suit all of these, the narrow ones most.
constexpr std::array<int64_t, 3> kCommonWidths = {7, 14, 48};
/// With fewer rows than this, threads could not share them evenly.
constexpr int64_t kFewRows = 12;
/// A float tile with no more steps than this needs so many spare registers.
constexpr int64_t kShallowFilter = 32;
constexpr int kShallowRoom = 4;
/// A part of a filter with fewer weights than this cannot repay loading and storing its sums.
constexpr int64_t kShortestPart = 128;

int64_t likely(Dim extent) {
  return extent.is_constant() ? extent.constant() : static_cast<int64_t>(std::clamp(typical(extent), 32.0, 1024.0));
}

/// The narrowest vector that holds `extent` elements, or else the widest there is.
int lanes_for(int64_t extent, const Target& target) {
  const auto enough = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)));
  return static_cast<int>(std::clamp<int64_t>(enough, kNarrowestVector, target.vectors.lanes()));
}

Schedule schedule_rows(const Kernel& kernel, const Target& target) {
  // Each vector has a total of its own, and a fold waits for no other.
  const int vectors = std::ranges::any_of(kernel.steps, is_costly) ? 2 : 4;
  return {
      .lanes = lanes_for(likely(kernel.extents.back()), target), .vectors = vectors, .vector_axis = kernel.rank() - 1};
}

Schedule schedule_grid(const Kernel& kernel, const Target& target) {
  Schedule schedule;
  schedule.vector_axis = kernel.rank() - 1;
  const bool costly = std::ranges::any_of(kernel.steps, is_costly);
  if (costly && likely(kernel.extents.back()) < kNarrowestVector) {
    // Filling the lanes one by one from a longer axis beats leaving them empty.
    schedule.vector_axis =
        static_cast<int>(std::ranges::max_element(kernel.extents, {}, likely) - kernel.extents.begin());
  }
  int64_t extent = likely(kernel.extents[schedule.vector_axis]);
  schedule.vectors = costly ? 1 : 2;

  if (const auto* reduction = std::get_if<Reduction>(&kernel.core)) {
    const bool across_is_dense =
        extent >= kNarrowestVector && kernel.operands[kInputOperand].strides[schedule.vector_axis] == 1;
    const bool along_is_dense =
        likely(reduction->extents.back()) >= target.vectors.lanes() && reduction->strides.back() == 1;
    schedule.vectors_along_reduction = along_is_dense && !across_is_dense;
    if (schedule.vectors_along_reduction) extent = likely(reduction->extents.back());
    schedule.vectors = 4;
  }
  schedule.lanes = lanes_for(extent, target);
  return schedule;
}

/// A rescale is about ten instructions; most other steps are one or none.
double step_count(const Kernel& kernel) {
  return static_cast<double>(std::ssize(kernel.steps) + 9 * std::ranges::count(kernel.steps, Op::rescale, &Step::op));
}

int64_t weight_size(const Kernel& kernel) {
  return std::get<Stencil>(kernel.core).weighted() ? size_of(kernel.operands[kWeightsOperand].dtype) : 0;
}

/// Rates the register tiles of one stencil.
class TileModel {
 public:
  TileModel(const Kernel& kernel, const Target& target)
      : stencil_(std::get<Stencil>(kernel.core)),
        target_(target),
        width_(kernel.extents[kernel.x_axis()]),
        pixel_bytes_(kernel.operands[kInputOperand].strides[kernel.x_axis()] *
                     size_of(kernel.operands[kInputOperand].dtype)),
        channels_(likely(kernel.extents.back())),
        lanes_(kernel.operands[kInputOperand].dtype == DType::f16 ? widest_lanes(DType::f16, target)
                                                                  : lanes_for(channels_, target)),
        weight_size_(weight_size(kernel)),
        integer_(!is_float(kernel.operands[kInputOperand].dtype)),
        registers_per_vector_(kernel.operands[kInputOperand].dtype == DType::f64 ? 2 : 1),
        epilogue_steps_(step_count(kernel)),
        literals_(std::ranges::count(kernel.steps, Step::Kind::literal, &Step::kind)) {}

  /// All that fit the registers, the quickest first.
  std::vector<Schedule> ranked() const {
    std::multimap<double, Schedule> by_cycles;
    const int64_t longest =
        std::min<int64_t>(most_pixels(), width_.is_constant() ? width_.constant() : kMostPixelsOfAnyWidth);
    for (int vectors = 1; vectors <= std::min<int64_t>(kMostVectors, ceil_div(channels_, lanes_)); ++vectors) {
      for (int pixels = 1; pixels <= longest; ++pixels) {
        if (registers(pixels, vectors) * registers_per_vector_ > target_.vectors.registers) break;
        const bool is_reached = !width_.is_constant() || ceil_div(width_, ceil_div(width_, pixels)) == pixels;
        if (is_reached)
          by_cycles.emplace(cost(pixels, vectors), Schedule{.lanes = lanes_, .vectors = vectors, .pixels = pixels});
      }
    }
    std::vector<Schedule> tiles;
    for (const auto& [cycles, tile] : by_cycles) tiles.push_back(tile);
    if (tiles.empty()) tiles.push_back({.lanes = lanes_});
    return tiles;
  }

 private:
  bool contracts() const { return stencil_.kind == Stencil::Kind::contraction; }

  bool pairs_pixels() const { return stencil_.group == kPairedGroup; }

  int most_pixels() const {
    // NEON takes a 16-bit lane from only half of its registers.
    const bool has_short_lanes = (integer_ && stencil_.group == 1) || lanes_ > target_.vectors.lanes();
    if (contracts() && has_short_lanes) return target_.vectors.registers / 4;
    // Inputs that lie a multiple of the cache's way apart compete for one set, and must leave room for the weights.
    const int64_t sets = pixel_bytes_.is_constant() && pixel_bytes_ != 0
                             ? kCacheWay / std::gcd(pixel_bytes_.constant(), kCacheWay)
                             : kCacheWay;
    return static_cast<int>(std::min<int64_t>(kMostPixels, contracts() ? sets * kMostPixelsInOneSet : kMostPixels));
  }

  /// Whether each integer product takes a further instruction to add it to its sum.
  bool adds_apart() const {
    return integer_ && target_.vectors.word_group == 2 && target_.vectors.byte_dot == ByteDot::none;
  }

  /// The instructions that turn one vector of stored weights into factors.
  double weight_preparation() const {
    if (!integer_ || stencil_.group >= 4) return 0;
    return stencil_.weight_zero_point != 0 ? 2 : 1;
  }

  int64_t registers(int pixels, int vectors) const {
    const VectorUnit& unit = target_.vectors;
    const int sums = pixels * vectors;
    if (pairs_pixels()) {
      // A shallow tile is mostly its epilogue, whose constants want registers too.
      const bool is_shallow = always_at_most(stencil_.filter_size(), kPairedGroup * kPairedGroup);
      return sums + std::max<int64_t>(pixels / 2 + 2 * (pixels % 2) + 3, is_shallow ? literals_ : 0);
    }
    const int product = (!unit.fused_multiply_add && !unit.multiply_by_lane) || adds_apart() ? 1 : 0;
    if (!contracts()) {
      const int64_t weights = stencil_.weighted() ? std::min<int64_t>(stencil_.horizontal.taps, 7) : 1;
      return sums + weights + 2 + product;
    }
    // Widening the weights, or loading them in pairs, takes registers beyond those that hold them.
    const int widening = integer_ && (unit.multiply_by_lane || !unit.fused_multiply_add) ? 2 : 0;
    // A shallow tile is mostly its start and its end, and measures faster with registers to spare for those.
    const bool is_shallow =
        !integer_ && !unit.multiply_by_lane && always_at_most(stencil_.filter_size(), kShallowFilter);
    return sums + vectors + (unit.multiply_by_lane ? pixels : 1) + product + widening + (is_shallow ? kShallowRoom : 0);
  }

  /// One step along the depth for a contraction; one row of taps for the others.
  double step_cycles(double pixels, double vectors) const {
    double arithmetic = pixels * vectors;
    double loads = vectors + (target_.vectors.multiply_by_lane ? pixels / 4 : pixels);
    double preparation = vectors * weight_preparation();
    const CoreFacts& core = target_.core;
    double latency = adds_apart() ? 1 : core.multiply_add_latency;
    if (pairs_pixels()) {
      // Joining two pixels takes the place of a product.
      arithmetic += std::ceil(pixels / 2);
      loads = 2 * vectors + pixels;
    }
    double weight_bytes = vectors * static_cast<double>(lanes_ * stencil_.group * weight_size_);
    if (!contracts()) {
      const WindowAxis& x = stencil_.horizontal;
      const auto taps = static_cast<double>(x.taps);
      const double columns =
          (pixels - 1) * static_cast<double>(x.stride) + (taps - 1) * static_cast<double>(x.dilation) + 1;
      arithmetic *= taps;
      loads = vectors * (std::min(columns, pixels * taps) + (stencil_.weighted() ? taps : 0));
      preparation = integer_ ? loads : 0;
      latency *= taps;
      weight_bytes = 0;
    }
    if (channels_ * likely(stencil_.filter_size()) * weight_size_ <= target_.caches.level1 / 2) weight_bytes = 0;
    const double bound = std::max(
        {(arithmetic + preparation / 2) / core.multiply_adds_per_cycle, loads / core.loads_per_cycle, latency});
    // Work on other units overlaps with the bottleneck, but never entirely, and less so in Arm's narrower cores.
    const double exposed = core.in_order ? 1 : target_.arch == Arch::x86_64 ? 0.1 : 0.3;
    return bound + exposed * loads + 0.25 * weight_bytes / kLevel2BytesPerCycle;
  }

  double tile_cycles(int64_t pixels, int64_t vectors) const {
    if (vectors == 0) return 0;
    const auto steps = static_cast<double>(contracts() ? likely(stencil_.packed_filter_size()) / stencil_.group
                                                       : stencil_.vertical.taps);
    const double overhead = 8 + static_cast<double>(pixels * vectors) * epilogue_steps_ / 4;
    return steps * step_cycles(static_cast<double>(pixels), static_cast<double>(vectors)) + overhead;
  }

  double cost(int pixels, int vectors) const {
    if (width_.is_constant()) return row_cycles(width_.constant(), pixels, vectors);
    double sum = 0;
    for (const int64_t width : kCommonWidths) sum += row_cycles(width, pixels, vectors) / static_cast<double>(width);
    return sum;
  }

  double row_cycles(int64_t width, int pixels, int vectors) const {
    const int64_t all_vectors = ceil_div(channels_, lanes_);
    const int64_t whole_panels = all_vectors / vectors;
    const auto across_channels = [&](int64_t size) {
      return static_cast<double>(whole_panels) * tile_cycles(size, vectors) + tile_cycles(size, all_vectors % vectors);
    };
    const EvenSplit tiles(width, pixels);
    const double cycles = static_cast<double>(tiles.larger) * across_channels(tiles.size + 1) +
                          static_cast<double>(tiles.count - tiles.larger) * across_channels(tiles.size);
    // A cache line that two panels share may be gone by the time that the second needs it.
    // Narrow results are packed two vectors at a time, so an odd vector costs them too.
    // A pool does little but read, and the prefetcher fetches lines in pairs.
    const int64_t lines = stencil_.weighted() ? 1 : 2;
    const int64_t granule = integer_ ? 2 * lanes_ : lines * kCacheLine / int64_t{sizeof(float)};
    const bool splits_lines = vectors < all_vectors && int64_t{vectors} * lanes_ % granule != 0;
    return cycles * (splits_lines ? (contracts() ? 1.02 : 1.25) : 1);
  }

  const Stencil& stencil_;
  const Target& target_;
  Dim width_;
  Dim pixel_bytes_;
  int64_t channels_;
  int lanes_;
  int64_t weight_size_;
  bool integer_;
  int registers_per_vector_;
  double epilogue_steps_;
  int64_t literals_;
};

/// Empty if the matrix unit cannot do the contraction.
std::optional<Schedule> matrix_tile(const Kernel& kernel, const Target& target) {
  const auto& stencil = std::get<Stencil>(kernel.core);
  const DType input = kernel.operands[kInputOperand].dtype;
  const bool suits = target.vectors.matrix_unit && stencil.kind == Stencil::Kind::contraction &&
                     (input == DType::u8 || input == DType::bf16) && stencil.depth.is_constant() &&
                     kernel.extents.back().is_constant() && rows_share_weights(kernel) &&
                     !stencil.vertical.overhangs(kernel.extents[kernel.y_axis()]) &&
                     !stencil.horizontal.overhangs(kernel.extents[kernel.x_axis()]);
  if (!suits || stencil.filter_size() == 0) return std::nullopt;
  Schedule schedule{.lanes = target.vectors.lanes(),
                    .vectors = 2,
                    .pixels = kMatrixRows,
                    .unroll = kMatrixRows,
                    .on_matrix_unit = true};
  while (stencil.steps().constant() % schedule.unroll != 0) --schedule.unroll;

  const Shape& strides = kernel.operands[kInputOperand].strides;
  const Dim pixel = strides[kernel.x_axis()];
  const Dim row = strides[kernel.y_axis()];
  if (is_static({pixel, row}) && is_static(kernel.extents) && pixel.constant() > 0 &&
      row.constant() % pixel.constant() == 0) {
    Schedule run_on = schedule;
    run_on.pitch = row.constant() / pixel.constant();
    if (run_on.pitch >= kernel.extents[kernel.x_axis()].constant() &&
        typical(Strips(kernel, run_on).pairs()) < 0.9 * typical(Strips(kernel, schedule).pairs()))
      schedule = run_on;
  }
  return schedule;
}

bool beats_vectors(const Kernel& kernel, const Schedule& schedule) {
  const auto& stencil = std::get<Stencil>(kernel.core);
  // In cycles, for a vector of channels. A short strip takes as long as a whole one.
  const int64_t width = likely(kernel.extents[kernel.x_axis()]);
  const auto steps = static_cast<double>(stencil.packed_filter_size().constant()) / static_cast<double>(stencil.group);
  const auto strips = static_cast<double>(2 * likely(Strips(kernel, schedule).pairs()));
  const double on_matrix = strips * (steps / schedule.unroll * kMatrixRows * 1.25 + kCyclesToStoreMatrix);
  const double on_vectors = static_cast<double>(likely(row_count(kernel)) * width) * steps / kMultiplyAddsPerCycle;
  return on_matrix < on_vectors;
}

/// What tuning records call a stencil. It leaves out the model's numbers, so that records outlast retraining.
std::string subject_of(const Kernel& kernel) {
  const auto& stencil = std::get<Stencil>(kernel.core);
  const WindowAxis& y = stencil.vertical;
  const WindowAxis& x = stencil.horizontal;
  const Operand& input = kernel.operands[kInputOperand];
  return fmt::format("{} {} {}, window {}x{} by {}x{}, depth {}, pixels {} apart, {}", family_name(kernel),
                     name_of(input.dtype), extents_text(kernel.extents), y.taps, x.taps, y.stride, x.stride,
                     extents_text({stencil.depth}), extents_text({input.strides[kernel.x_axis()]}),
                     counted(kernel.operands.size(), "operand"));
}

std::string tile_name(const Schedule& tile) {
  return tile.on_matrix_unit ? "matrix unit" : fmt::format("{}x{}", tile.pixels, tile.vectors);
}

Schedule choose_tile(const Kernel& kernel, const Target& target, const Chooser& chooser) {
  std::vector<Schedule> tiles = TileModel(kernel, target).ranked();
  if (const std::optional<Schedule> on_matrix = matrix_tile(kernel, target))
    tiles.insert(tiles.begin() + (beats_vectors(kernel, *on_matrix) ? 0 : 1), *on_matrix);
  return chooser.choose(Aspect::tile, [&] { return subject_of(kernel); }, tiles[0], [&] { return tiles; }, tile_name);
}

/// The sizes of blocks that cover `panels` about evenly.
Ints block_sizes(int64_t panels) {
  Ints sizes;
  for (int64_t most = 1; most < 2 * panels; most *= 2) sizes.push_back(ceil_div(panels, ceil_div(panels, most)));
  return sizes;
}

Schedule schedule_stencil(const Kernel& kernel, const Target& target, const Chooser& chooser, bool may_prefetch) {
  const auto& stencil = std::get<Stencil>(kernel.core);
  Schedule schedule = choose_tile(kernel, target, chooser);
  const auto subject = [&] { return fmt::format("{}, tile {}", subject_of(kernel), tile_name(schedule)); };
  const int64_t rows = likely(row_count(kernel));
  const int64_t row_tiles = likely(tiles_per_row(kernel, schedule));
  const int64_t panels = ceil_div(likely(kernel.extents.back()), schedule.panel_width());
  schedule.split_rows = row_tiles > 1 && chooser.choose_whether(Aspect::split_rows, subject, rows < kFewRows);
  schedule.panels_per_block = panels;
  if (stencil.kind != Stencil::Kind::contraction) return schedule;

  // A block's weights stay in the second-level cache, beside the next block's and the passing pixels.
  const int64_t tiles = rows * row_tiles;
  const int64_t panel_bytes =
      std::max<int64_t>(likely(stencil.packed_filter_size()), 1) * schedule.panel_width() * weight_size(kernel);
  const double input_bytes = typical(stencil.depth * size_of(kernel.operands[kInputOperand].dtype)) *
                             static_cast<double>(tiles * schedule.pixels);
  // Inputs that stay there too can pass often, and then smaller blocks leave them more room.
  const bool keeps_inputs = input_bytes <= static_cast<double>(target.caches.level2) / 2;
  const int64_t budget = tiles == 1 ? target.caches.level1 : target.caches.level2 / (keeps_inputs ? 8 : 4);
  const bool is_shared = rows_share_weights(kernel);
  if (is_shared || panel_bytes * panels > target.caches.level2 / 2)
    schedule.panels_per_block = ceil_div(panels, ceil_div(panels, std::max<int64_t>(budget / panel_bytes, 1)));
  schedule.panels_per_block =
      chooser.choose_number(Aspect::block, subject, schedule.panels_per_block, [&] { return block_sizes(panels); });
  if (target.vectors.multiply_by_lane) {
    schedule.unroll = schedule.lanes;  // One vector of inputs serves as many steps as it has lanes.
  } else if (!schedule.on_matrix_unit) {
    schedule.unroll = static_cast<int>(chooser.choose_number(Aspect::unroll, subject, 4, [] { return Ints{2, 8}; }));
  }
  schedule.early_loads = target.core.in_order;

  const bool is_known = stencil.depth.is_constant() && kernel.extents.back().is_constant();
  const bool is_in_order =
      is_shared ? tiles > 1 || panel_bytes * panels > target.caches.level2 / 2 : schedule.panels_per_block == panels;
  const bool outgrows_cache = panel_bytes * panels * (is_shared ? 1 : rows) > target.caches.level1;
  schedule.prefetch =
      may_prefetch && is_known && is_in_order && chooser.choose_whether(Aspect::prefetch, subject, outgrows_cache);
  return schedule;
}

}  // namespace

Schedule choose_schedule(const Kernel& kernel, const Target& target, const Chooser& chooser, bool may_prefetch) {
  if (std::holds_alternative<Rows>(kernel.core)) return schedule_rows(kernel, target);
  return std::holds_alternative<Stencil>(kernel.core) ? schedule_stencil(kernel, target, chooser, may_prefetch)
                                                      : schedule_grid(kernel, target);
}

int widest_lanes(DType factor, const Target& target) { return target.vectors.lanes() * (factor == DType::f16 ? 2 : 1); }

int64_t depth_per_part(const Stencil& stencil, const Shape& result, const Target& target, const Chooser& chooser) {
  const int64_t depth = stencil.depth.constant();
  const int64_t panel_width =
      std::min<int64_t>(result.back().constant(), target.vectors.lanes() * target.vectors.registers / 8);
  const int64_t panel_bytes = stencil.filter_size().constant() * panel_width * size_of(DType::f32);
  const bool reuses_weights = typical(product(std::span(result).first(result.size() - 1))) > kMostPixels;
  const int64_t parts =
      reuses_weights ? ceil_div(panel_bytes, std::max<int64_t>(target.caches.level2 / 8, 128 << 10)) : 1;
  const auto part_of = [&](int64_t count) {
    return count > 1 ? round_up(ceil_div(depth, count), kCacheLine / size_of(DType::f32)) : depth;
  };
  const auto subject = [&] {
    return fmt::format("contraction {}, window {}x{}, depth {}", extents_text(result), stencil.vertical.taps,
                       stencil.horizontal.taps, depth);
  };
  return chooser.choose_number(Aspect::depth_part, subject, part_of(parts), [&] {
    Ints sizes = {depth};
    for (int64_t count = 2; reuses_weights && count * kShortestPart <= stencil.filter_size().constant(); count *= 2) {
      if (part_of(count) < depth) sizes.push_back(part_of(count));
    }
    return sizes;
  });
}

Dim parallel_gain(Dim operations, const Target& target) {
  return operations - kCyclesToJoinThreads * kOperationsPerCycle * target.vectors.lanes();
}

Dim parallel_gain(const Kernel& kernel, const Target& target) {
  return parallel_gain(operation_count(kernel) + product(kernel.extents) * (2 * kOperationsPerCycle), target);
}

}  // namespace kiln
