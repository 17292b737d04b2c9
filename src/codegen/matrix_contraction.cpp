// Contractions on Intel's matrix unit, AMX. A register holds up to 16 rows of 64 bytes: the sums of a strip of pixels
// for 16 channels, some steps of their inputs, or those steps' weights, which are packed as for vectors.
//
// A patch is two strips by one panel of two vectors. While the unit multiplies one patch, the vectors finish the one
// before, from a copy of its sums. Strips all have one length, so the last of a line reaches back over the one before.
#include "codegen/generators.h"

namespace kiln::codegen {
namespace {

constexpr int kStrips = 2;
constexpr int kFirstInputRegister = 4;
constexpr int kFirstWeightRegister = 6;
constexpr int64_t kRowBytes = 64;
/// The steps' operands that vary by channel alone are loaded once for this many pixels.
constexpr int kPixelsFinishedTogether = 4;

class MatrixContraction {
 public:
  explicit MatrixContraction(const Generation& g)
      : g_(g),
        e_(g.emitter),
        kernel_(g.kernel),
        stencil_(std::get<Stencil>(g.kernel.core)),
        origin_(e_, kernel_),
        strips_(kernel_, g.schedule),
        panel_width_(g.schedule.panel_width()),
        channels_(kernel_.extents.back().constant()),
        is_integer_(is_integer(kernel_.operands[kInputOperand].dtype)),
        sums_(e_.local_array(is_integer_ ? DType::i32 : DType::f32, kStrips * kMatrixRows * panel_width_)) {}

  void emit() const {
    configure();
    const Dim pairs = strips_.pairs();
    const int64_t per_block = g_.schedule.panels_per_block;
    const Variable waiting_pair(e_.index(-1));
    const Variable waiting_panel(e_.index(0));
    // One more trip than there are tasks finishes the last patch.
    e_.loop(e_.first_task(), e_.end_task() + 1, [&](Val task) {
      const Val has_work = task < e_.end_task();
      const Val block = quotient(task, pairs);
      const Val pair = task - block * pairs;
      const Val first = block * per_block;
      const Val end = select(has_work, min(first + per_block, ceil_div(channels_, panel_width_)), first + 1);
      e_.loop(first, end, [&](Val panel) {
        overlap(has_work, {pair, panel}, {waiting_pair.get(), waiting_panel.get()});
        waiting_pair.set(pair);
        waiting_panel.set(panel);
      });
    });
    e_.perform("llvm.x86.tilerelease", {});
  }

 private:
  struct Place {
    Val pair;
    Val panel;
  };

  struct Strip {
    Cursor line;
    Val start;
    Val repeated;  // The pixels at its start that are another strip's.
  };

  Val reg(int number) const { return e_.integer(DType::i8, number); }
  int64_t steps_at_once() const { return g_.schedule.unroll; }

  void configure() const {
    constexpr int64_t kWidthsAt = 16;
    constexpr int64_t kRowsAt = 48;
    const Ptr config = e_.local_array(DType::u8, kRowBytes);
    const auto set = [&](int64_t place, Dim value) {
      e_.store(config + place, {0, 1, 1}, 1, convert(e_.index(value), DType::u8));
    };
    e_.store(config, {0, kRowBytes, kRowBytes}, 1, e_.integer(DType::u8, 0));
    set(0, 1);
    for (int number = 0; number < kFirstWeightRegister + 2; ++number) {
      const bool holds_inputs = number >= kFirstInputRegister && number < kFirstWeightRegister;
      set(kWidthsAt + int64_t{2} * number, holds_inputs ? 4 * steps_at_once() : kRowBytes);
      set(kRowsAt + number, number < kFirstWeightRegister ? strips_.length : steps_at_once());
    }
    e_.perform("llvm.x86.ldtilecfg", {config});
  }

  /// Emits `body` for whole panels, and for the last if it has fewer channels or, if only those matter, vectors.
  void by_width(Val panel, bool in_vectors, const std::function<void(int64_t width)>& body) const {
    const int64_t channels = in_vectors ? round_up(channels_, g_.schedule.lanes) : channels_;
    const int64_t whole = channels / panel_width_;
    if (channels % panel_width_ == 0) return body(panel_width_);
    if (whole > 0) e_.when(panel < whole, [&] { body(panel_width_); });
    e_.when(equal(panel, whole), [&] { body(channels % panel_width_); });
  }

  /// After an odd number of strips comes the last once more, with no pixels of its own.
  Strip locate(Val number, Val panel) const {
    const Val real = min(number, e_.index(strips_.count - 1));
    const Val line = quotient(real, strips_.per_line);
    const Val own = (real - line * strips_.per_line) * strips_.length;
    const Val start = min(own, e_.index(strips_.line_length - strips_.length));
    return {origin_.moved_through(strips_.line_axes, line).moved(kernel_.channel_axis(), panel * panel_width_), start,
            select(equal(real, number), own - start, e_.index(strips_.length))};
  }

  /// Valid for the inputs and the weights.
  Cursor first_pixel(Place patch, int number) const {
    const Strip strip = locate(patch.pair * kStrips + number, patch.panel);
    return strip.line.moved(kernel_.x_axis(), strip.start);
  }

  /// The two patches take turns in small steps, since a core looks only so far ahead for work.
  void overlap(Val has_work, Place current, Place waiting) const {
    const int64_t trips =
        stencil_.vertical.taps * stencil_.horizontal.taps * stencil_.steps().constant() / steps_at_once();
    const Dim groups_per_strip = ceil_div(strips_.length, kPixelsFinishedTogether);
    const Val trips_left = select(has_work, e_.index(trips), e_.index(0));
    const Val groups_left = select(waiting.pair < 0, e_.index(0), e_.index(groups_per_strip * kStrips));
    const std::array strips = {first_pixel(current, 0), first_pixel(current, 1)};
    for (int number = 0; number < kFirstInputRegister; ++number) e_.perform("llvm.x86.tilezero", {reg(number)});
    e_.loop(e_.index(0), max(trips_left, groups_left), [&](Val turn) {
      e_.when(turn < trips_left, [&] {
        by_width(current.panel, true, [&](int64_t width) { multiply(strips, current.pair, turn, width); });
      });
      e_.when(turn < groups_left, [&] {
        by_width(waiting.panel, false, [&](int64_t width) { finish(waiting, turn & (kStrips - 1), turn >> 1, width); });
      });
    });
    store_sums();
  }

  void multiply(const std::array<Cursor, kStrips>& strips, Val pair, Val trip, int64_t width) const {
    const int vectors = static_cast<int>(width) / g_.schedule.lanes;
    const int64_t element_bytes = size_of(kernel_.operands[kInputOperand].dtype);
    const Val pixel_bytes = e_.index(origin_.stride(kInputOperand, kernel_.x_axis()) * element_bytes);
    const int64_t trips_per_tap = stencil_.steps().constant() / steps_at_once();
    const int64_t depth_at_once = steps_at_once() * stencil_.group;
    const WindowAxis& down = stencil_.vertical;
    const WindowAxis& across = stencil_.horizontal;
    const Val tap = down.taps * across.taps > 1 ? quotient(trip, trips_per_tap) : e_.index(0);
    const Val y = quotient(tap, across.taps);
    const Val offset = y * (down.dilation * down.input_stride) +
                       (tap - y * across.taps) * (across.dilation * across.input_stride) +
                       (trip - tap * trips_per_tap) * depth_at_once + (down.tap_offset(0) + across.tap_offset(0));
    const Ptr weights = strips[0][kWeightsOperand] + trip * (depth_at_once * width);
    for (int strip = 0; strip < kStrips; ++strip) {
      e_.perform("llvm.x86.tileloadd64",
                 {reg(kFirstInputRegister + strip), strips[strip][kInputOperand] + offset, pixel_bytes});
      for (int vector = 0; vector < vectors; ++vector) {
        const Ptr part = weights + vector * kRowBytes / element_bytes;
        if (strip == 0) e_.perform(load_of_weights(), {reg(kFirstWeightRegister + vector), part, e_.index(4 * width)});
        e_.perform(is_integer_ ? "llvm.x86.tdpbusd" : "llvm.x86.tdpbf16ps",
                   {reg(2 * strip + vector), reg(kFirstInputRegister + strip), reg(kFirstWeightRegister + vector)});
      }
    }
    if (g_.schedule.prefetch) prefetch(weights, pair, depth_at_once * width);
  }

  /// Weights that cannot stay in the first-level cache are kept from pushing the inputs out of it.
  const char* load_of_weights() const {
    const int64_t bytes =
        stencil_.packed_filter_size().constant() * channels_ * size_of(kernel_.operands[kWeightsOperand].dtype);
    return bytes > e_.target().caches.level1 / 2 ? "llvm.x86.tileloaddt164" : "llvm.x86.tileloadd64";
  }

  /// Each pair of strips fetches a share of the weights that have the same place in the next block.
  void prefetch(Ptr weights, Val pair, int64_t count) const {
    const int64_t line = kCacheLine / size_of(weights.dtype);
    const auto pairs = static_cast<int64_t>(typical(strips_.pairs()));
    const int64_t share = ceil_div(ceil_div(count, line), std::max<int64_t>(pairs, 1)) * line;
    const Dim block = stencil_.packed_filter_size() * panel_width_ * g_.schedule.panels_per_block;
    const Ptr first = weights + block + min(pair * share, count);
    for (int64_t offset = 0; offset < share; offset += line) e_.prefetch(first + offset);
  }

  void store_sums() const {
    for (int number = 0; number < kFirstInputRegister; ++number) {
      const Ptr place = sums_ + (number / 2 * kMatrixRows * panel_width_ + int64_t{number % 2} * g_.schedule.lanes);
      e_.perform("llvm.x86.tilestored64", {reg(number), place, e_.index(4 * panel_width_)});
    }
  }

  void finish(Place patch, Val number, Val group, int64_t width) const {
    const Strip strip = locate(patch.pair * kStrips + number, patch.panel);
    const int64_t pitch = g_.schedule.pitch;
    const auto row_of = [&](Val pixel) { return pitch != 0 ? quotient(strip.start + pixel, pitch) : e_.index(0); };
    const auto column_of = [&](Val pixel) { return strip.start + pixel - row_of(pixel) * pitch; };
    const auto has_run = [&](Val pixel, int count) {
      return (pixel + count <= e_.index(strips_.length)) &
             (column_of(pixel) + count <= e_.index(kernel_.extents[kernel_.x_axis()]));
    };
    const auto from = [&](Val pixel, int count) {
      e_.when(has_run(pixel, count), [&] {
        finish_pixels(strip.line.moved(kernel_.y_axis(), row_of(pixel)).moved(kernel_.x_axis(), column_of(pixel)),
                      sums_ + (number * kMatrixRows + pixel) * panel_width_, count, width);
      });
    };
    const Val first = strip.repeated + group * kPixelsFinishedTogether;
    from(first, kPixelsFinishedTogether);
    e_.when(equal(has_run(first, kPixelsFinishedTogether), 0), [&] {
      e_.loop(first, min(first + kPixelsFinishedTogether, e_.index(strips_.length)),
              [&](Val pixel) { from(pixel, 1); });
    });
  }

  void finish_pixels(const Cursor& at, Ptr sums, int count, int64_t width) const {
    Patch patch{at, kernel_.channel_axis(), pieces_of(width, g_.schedule.lanes), {}, kernel_.x_axis(), count};
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      for (const Piece& piece : patch.pieces) {
        Val sum = e_.load(sums + pixel * panel_width_, {piece.start, piece.lanes, piece.lanes});
        if (stencil_.biased)
          sum = sum +
                e_.load(at.moved(kernel_.x_axis(), pixel)[kBiasOperand], piece, at.stride(kBiasOperand, patch.axis));
        patch.accumulators.push_back(sum);
      }
    }
    g_.steps.finish(patch);
  }

  const Generation& g_;
  Emitter& e_;
  const Kernel& kernel_;
  const Stencil& stencil_;
  Cursor origin_;
  Strips strips_;
  int64_t panel_width_;
  int64_t channels_;
  bool is_integer_;
  Ptr sums_;  // [strip, pixel, channel]
};

}  // namespace

void generate_matrix_contraction(const Generation& generation) { MatrixContraction(generation).emit(); }

}  // namespace kiln::codegen
