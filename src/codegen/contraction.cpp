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
        add_run({group, input + (tap * tap_stride + window.tap_offset(0)), step_stride,
                 weights + tap * (steps * weights_per_step()), (tap_row * window.taps + tap) * steps},
                length);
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

  void add_run(const Run& run, Dim length) const {
    const int64_t unroll = g_.schedule.unroll;
    const Dim trips = always_at_most(length, kLongestUnrolledRun) ? 0 : floor_div(length, unroll);
    if (trips != 0) {
      const std::optional<Lookahead> lookahead = g_.schedule.prefetch ? std::optional(look_ahead(run)) : std::nullopt;
      e_.loop(trips, [&](Val trip) {
        if (lookahead) prefetch(*lookahead, trip);
        add_steps(advanced(run, trip * unroll), unroll);
      });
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

  /// One step's weights for each vector of the panel, as factors for inputs of `input_type`.
  std::vector<Val> load_weights(Ptr row, DType input_type) const {
    const int width = g_.schedule.lanes * static_cast<int>(stencil_.group);
    // No load is narrower than 8 bytes if it can be helped.
    const int together = width * size_of(row.dtype) < 8 ? 2 : 1;
    std::vector<Val> weights;
    for (int first = 0; first < std::ssize(tile_.pieces); first += together) {
      const int count = std::min(together, static_cast<int>(tile_.pieces.size()) - first);
      Val loaded = e_.load(row, {int64_t{first} * width, count * width, count * width});
      if (input_type == DType::i16) loaded = convert(loaded, DType::i16) - stencil_.weight_zero_point;
      for (int i = 0; i < count; ++i) weights.push_back(count == 1 ? loaded : lanes_of(loaded, i * width, width));
    }
    return weights;
  }

  void add_steps(const Run& run, int64_t steps) const {
    const int lanes = g_.schedule.lanes;
    const Dim pixel_stride = tile_.at.stride(kInputOperand, g_.kernel.x_axis());
    const bool by_lane = e_.target().vectors.multiply_by_lane && run.input_stride == stencil_.group && steps == lanes;
    std::vector<Val> input_vectors(tile_.pixels);
    for (int pixel = run.group.first_pixel; by_lane && pixel < run.group.end_pixel; ++pixel) {
      input_vectors[pixel] = load_inputs(run.input + pixel * pixel_stride, lanes);
    }

    for (int step = 0; step < steps; ++step) {
      const std::vector<Val> weights = load_weights(run.weights + step * weights_per_step(), run.input.dtype);
      for (int pixel = run.group.first_pixel; pixel < run.group.end_pixel; ++pixel) {
        const Val one = by_lane ? e_.lane(input_vectors[pixel], step)
                                : load_inputs(run.input + pixel * pixel_stride + step * run.input_stride, 1);
        const Val input = reinterpret(e_.splat(one, lanes), run.input.dtype);
        for (size_t i = 0; i < weights.size(); ++i) {
          const Val sum = tile_.sum(pixel, i).get();
          tile_.sum(pixel, i).set(e_.in_order(is_float(sum.dtype) ? add_float_products(sum, input, weights[i])
                                                                  : add_dot_products(sum, input, weights[i])));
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
