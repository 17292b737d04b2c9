// Convolutions and matrix products. Each step along the depth loads a row of the panel's weights, and adds it
// to every pixel's sums, times that pixel's input: one float, or a group of integers that fills a lane.
#include "codegen/instructions.h"
#include "codegen/stencil_tiles.h"

namespace kiln::codegen {
namespace {

/// A run this short is written out in full.
constexpr int64_t kLongestUnrolledRun = 12;

/// In bytes. Enough to cover the latency of memory.
constexpr int64_t kStreamingDistance = 8192;

/// Float sums lose digits as they grow, so a long run's are taken in parts of this many steps.
constexpr int64_t kStepsPerHalfSum = 64;
constexpr int64_t kStepsPerSingleSum = 384;

class ContractionTile {
 public:
  ContractionTile(const Generation& g, const Tile& tile)
      : g_(g), e_(g.emitter), stencil_(std::get<Stencil>(g.kernel.core)), tile_(tile) {}

  void add_tap_row(Val tap_row, Ptr input, Ptr weights) const {
    const WindowAxis& window = stencil_.horizontal;
    const Dim tap_stride = window.dilation * window.input_stride;
    const Dim steps = stencil_.steps();
    const Dim step_stride = steps == 1 ? tap_stride : stencil_.group * stencil_.depth_stride;
    for (const TapGroup& group : tile_.tap_groups) {
      const auto from_tap = [&](Val tap, Dim length) {
        const Run run{group, input + (tap * tap_stride + window.tap_offset(0)), step_stride,
                      weights + tap * (steps * weights_per_step()), (tap_row * window.taps + tap) * steps};
        const std::optional<int64_t> part = steps_per_part(input.dtype, length);
        part ? add_run_in_parts(run, length.constant(), *part) : add_run(run, length);
      };
      if (tap_stride == steps * step_stride) {
        // The taps' inputs follow each other evenly, so they are one long run.
        from_tap(e_.index(group.first_tap), group.taps * steps);
      } else {
        e_.loop(e_.index(group.first_tap), e_.index(group.first_tap + group.taps),
                [&](Val tap) { from_tap(tap, steps); });
      }
    }
  }

 private:
  /// Evenly spaced inputs and the consecutive rows of weights that go with them.
  struct Run {
    TapGroup group;
    Ptr input;
    Dim input_stride;
    Ptr weights;
    Val position;  // Within the filter.
  };

  int64_t weights_per_step() const { return tile_.panel_width() * stencil_.group; }

  Run advanced(const Run& run, Val steps) const {
    return {run.group, run.input + steps * run.input_stride, run.input_stride, run.weights + steps * weights_per_step(),
            run.position + steps};
  }

  std::optional<int64_t> steps_per_part(DType input, Dim length) const {
    if (!length.is_constant()) return std::nullopt;
    if (input == DType::f16 && !always_at_most(stencil_.filter_size(), 2 * kStepsPerHalfSum)) return kStepsPerHalfSum;
    if (input == DType::f32 && length.constant() >= 2 * kStepsPerSingleSum) return kStepsPerSingleSum;
    return std::nullopt;
  }

  void add_run_in_parts(const Run& run, int64_t length, int64_t steps_per_part) const {
    const auto add_part = [&](Val first, int64_t steps) {
      Tile part = tile_;
      for (Variable& sum : part.sums) sum = Variable(e_.splat(e_.constant(run.input.dtype, 0), g_.schedule.lanes));
      ContractionTile(g_, part).add_run(advanced(run, first), steps);
      for (size_t i = 0; i < part.sums.size(); ++i) tile_.sums[i].set(tile_.sums[i].get() + part.sums[i].get());
    };
    const int64_t rest = length % steps_per_part;
    e_.loop(length / steps_per_part, [&](Val part) { add_part(part * steps_per_part, steps_per_part); });
    if (rest != 0) add_part(e_.index(length - rest), rest);
  }

  void add_run(const Run& run, Dim length) const {
    const int64_t unroll = g_.schedule.unroll;
    const Dim trips = always_at_most(length, kLongestUnrolledRun) ? 0 : floor_div(length, unroll);
    if (trips != 0) {
      const std::optional<Lookahead> lookahead = g_.schedule.prefetch ? std::optional(look_ahead(run)) : std::nullopt;
      const bool loads_early = g_.schedule.early_loads && trips.is_constant() && goes_by_lane(run, unroll);
      const Factors factors = loads_early ? load_factors(run) : Factors();
      // The last trip has no next one to load for.
      e_.loop(loads_early ? trips - 1 : trips, [&](Val trip) {
        if (lookahead) prefetch(*lookahead, trip);
        const Run here = advanced(run, trip * unroll);
        loads_early ? add_loaded_steps(here, factors, /*has_next=*/true) : add_steps(here, unroll);
      });
      if (loads_early) add_loaded_steps(advanced(run, e_.index((trips - 1) * unroll)), factors, /*has_next=*/false);
    }
    if (!length.is_constant()) {
      e_.loop(e_.index(trips * unroll), e_.index(length), [&](Val step) { add_steps(advanced(run, step), 1); });
      return;
    }
    for (int64_t done = trips.constant() * unroll; done < length.constant(); done += unroll) {
      add_steps(advanced(run, e_.index(done)), std::min(unroll, length.constant() - done));
    }
  }

  /// The inputs of `steps` neighbouring steps, with one step's group in each lane.
  Val load_inputs(Ptr first, int steps) const {
    const int count = steps * static_cast<int>(stencil_.group);
    const Val inputs = e_.load(first, {0, count, count});
    // As floats, because some cores broadcast those in the load unit, and integers in a vector unit.
    return stencil_.group == 1 ? inputs : reinterpret(inputs, DType::f32);
  }

  Ptr input_of(const Run& run, int pixel, int64_t step) const {
    return run.input + pixel * tile_.at.stride(kInputOperand, g_.kernel.x_axis()) + step * run.input_stride;
  }

  /// Whether one load gives a pixel's inputs for all the steps.
  bool goes_by_lane(const Run& run, int64_t steps) const {
    return e_.target().vectors.multiply_by_lane && run.input_stride == stencil_.group && steps == g_.schedule.lanes &&
           stencil_.group != kPairedGroup;
  }

  int weights_per_vector() const { return g_.schedule.lanes * static_cast<int>(stencil_.group); }
  /// No load is narrower than 8 bytes if it can be helped.
  int vectors_per_load(const Run& run) const { return weights_per_vector() * size_of(run.weights.dtype) < 8 ? 2 : 1; }

  /// One step's stored weights, from the panel's vector `first` on.
  Val load_weights(const Run& run, int64_t step, int first) const {
    const int count =
        std::min(vectors_per_load(run), static_cast<int>(tile_.pieces.size()) - first) * weights_per_vector();
    return e_.load(run.weights + step * weights_per_step(), {int64_t{first} * weights_per_vector(), count, count});
  }

  /// What was loaded as factors for the run's inputs, one for each vector.
  std::vector<Val> as_factors(const Run& run, Val loaded) const {
    if (run.input.dtype == DType::i16) loaded = convert(loaded, DType::i16) - stencil_.weight_zero_point;
    if (loaded.lanes == weights_per_vector()) return {loaded};
    return {half_of(loaded, 0), half_of(loaded, 1)};
  }

  void add_products(const Run& run, int pixel, size_t vector, Val inputs, int lane, Val weights) const {
    const Variable& sum = tile_.sum(pixel, vector);
    sum.set(add_lane_products(sum.get(), inputs, lane, run.input.dtype, weights));
  }

  void add_steps(const Run& run, int64_t steps) const {
    if (stencil_.group == kPairedGroup) {
      for (int64_t step = 0; step < steps; ++step) add_paired_step(run, step);
      return;
    }
    const bool by_lane = goes_by_lane(run, steps);
    std::vector<Val> input_vectors(tile_.pixels);
    for (int pixel = run.group.first_pixel; by_lane && pixel < run.group.end_pixel; ++pixel) {
      input_vectors[pixel] = load_inputs(input_of(run, pixel, 0), g_.schedule.lanes);
    }

    for (int step = 0; step < steps; ++step) {
      std::vector<Val> weights;
      for (int first = 0; first < std::ssize(tile_.pieces); first += vectors_per_load(run))
        std::ranges::copy(as_factors(run, load_weights(run, step, first)), std::back_inserter(weights));
      for (int pixel = run.group.first_pixel; pixel < run.group.end_pixel; ++pixel) {
        const Val inputs = by_lane ? input_vectors[pixel] : load_inputs(input_of(run, pixel, step), 1);
        for (size_t i = 0; i < weights.size(); ++i) add_products(run, pixel, i, inputs, step, weights[i]);
      }
    }
  }

  /// The registers that a trip finds loaded: all its inputs, and its first step's weights.
  struct Factors {
    std::vector<Variable> inputs;
    std::vector<Variable> weights;
  };

  Factors load_factors(const Run& run) const {
    Factors factors;
    for (int pixel = run.group.first_pixel; pixel < run.group.end_pixel; ++pixel)
      factors.inputs.emplace_back(load_inputs(input_of(run, pixel, 0), g_.schedule.lanes));
    for (int first = 0; first < std::ssize(tile_.pieces); first += vectors_per_load(run))
      factors.weights.emplace_back(load_weights(run, 0, first));
    return factors;
  }

  /// Goes vector by vector, so that each load has the arithmetic of the others to hide behind.
  void add_loaded_steps(const Run& run, const Factors& factors, bool has_next) const {
    const int steps = g_.schedule.lanes;
    for (int step = 0; step < steps; ++step) {
      const bool is_last = step + 1 == steps;
      for (int first = 0; first < std::ssize(tile_.pieces); first += vectors_per_load(run)) {
        const Variable& stored = factors.weights[first / vectors_per_load(run)];
        const std::vector<Val> weights = as_factors(run, stored.get());
        const bool frees_inputs = is_last && first + weights.size() == tile_.pieces.size();
        for (int pixel = run.group.first_pixel; pixel < run.group.end_pixel; ++pixel) {
          const Variable& inputs = factors.inputs[pixel - run.group.first_pixel];
          for (size_t i = 0; i < weights.size(); ++i)
            add_products(run, pixel, first + i, inputs.get(), step, weights[i]);
          if (frees_inputs && has_next) inputs.set(load_inputs(input_of(run, pixel, steps), steps));
        }
        if (has_next || !is_last) stored.set(load_weights(run, step + 1, first));
      }
    }
  }

  /// A register of weights has two channels, and one of inputs two pixels. A pixel with no partner takes both places in
  /// turn, which leaves its channels in their usual order.
  void add_paired_step(const Run& run, int64_t step) const {
    constexpr auto kGroup = static_cast<int>(kPairedGroup);
    const auto inputs_of = [&](int pixel) {
      const bool is_there = pixel >= run.group.first_pixel && pixel < run.group.end_pixel;
      return is_there ? e_.load(input_of(run, pixel, step), {0, kGroup, kGroup})
                      : e_.splat(e_.constant(DType::i8, 0), kGroup);
    };
    std::vector<std::array<Val, 2>> pairs;
    for (int pixel = 0; pixel < tile_.pixels; pixel += 2) {
      const Val first = inputs_of(pixel);
      const Val second = inputs_of(pixel + 1);
      const Val both = concatenate(first, second);
      // Kept from knowing that one half is zero, LLVM exchanges the halves in one instruction.
      const Val whole = pixel + 1 < tile_.pixels ? both : e_.in_order(both);
      pairs.push_back({whole, pixel + 1 < tile_.pixels ? whole : concatenate(half_of(whole, 1), half_of(whole, 0))});
    }
    for (int vector = 0; vector < std::ssize(tile_.pieces); ++vector) {
      const Val weights = load_weights(run, step, vector);
      for (int half = 0; half < 2; ++half) {
        for (int pair = 0; pair < std::ssize(pairs); ++pair) {
          const Variable& sum = tile_.sum(std::min(2 * pair + half, tile_.pixels - 1), vector);
          sum.set(e_.in_order(add_matrix_products(sum.get(), pairs[pair][half], half_of(weights, half))));
        }
      }
    }
  }

  /// Every tile fetches an equal slice of the next block's weights while it passes through this block's. After
  /// the last block come the weights of the next layer. Rows with weights of their own are a block each.
  struct Lookahead {
    Ptr start;
    Dim elements_per_trip;
  };

  Lookahead look_ahead(const Run& run) const {
    const Schedule& schedule = g_.schedule;
    // One tile alone meets each weight once, and just keeps ahead of itself.
    if (row_count(g_.kernel) * tiles_per_row(g_.kernel, schedule) == 1)
      return {run.weights + kStreamingDistance / size_of(run.weights.dtype), schedule.unroll * weights_per_step()};
    const bool is_shared = rows_share_weights(g_.kernel);
    const Dim tiles = (is_shared ? row_count(g_.kernel) : 1) * tiles_per_row(g_.kernel, schedule);
    const Val number = is_shared ? tile_.number : tile_.number - quotient(tile_.number, tiles) * tiles;
    const int64_t filter_size = stencil_.packed_filter_size().constant();
    const int64_t panel_size = filter_size * schedule.panel_width();
    const int64_t block_size = panel_size * schedule.panels_per_block;
    const Dim per_trip = ceil_div(schedule.unroll * schedule.panel_width() * stencil_.group, tiles);

    const Ptr next_block = tile_.at[kWeightsOperand] + (e_.index(block_size) - tile_.panel * panel_size);
    const Val earlier_tiles = number * ceil_div(block_size, tiles);
    const Val earlier_trips = (tile_.panel * (filter_size / stencil_.group) + run.position) / schedule.unroll;
    return {next_block + (earlier_tiles + earlier_trips * per_trip), per_trip};
  }

  void prefetch(const Lookahead& lookahead, Val trip) const {
    const int64_t line = kCacheLine / size_of(lookahead.start.dtype);
    const int64_t elements = lookahead.elements_per_trip.is_constant() ? lookahead.elements_per_trip.constant() : line;
    for (int64_t offset = 0; offset < elements; offset += line) {
      e_.prefetch(lookahead.start + (trip * lookahead.elements_per_trip + offset));
    }
  }

  const Generation& g_;
  Emitter& e_;
  const Stencil& stencil_;
  const Tile& tile_;
};

}  // namespace

void generate_contraction(const Generation& generation) {
  for_each_tap_row(generation, [&](const Tile& tile, Val tap_row, Ptr input, Ptr weights) {
    ContractionTile(generation, tile).add_tap_row(tap_row, input, weights);
  });
}

}  // namespace kiln::codegen
