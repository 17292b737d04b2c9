// Fourier transforms, and the windows and filter banks that go with them.
#include <bit>
#include <numbers>

#include "import/common/complex.h"
#include "import/common/dimensions.h"
#include "import/common/elementary.h"
#include "import/common/floats.h"
#include "import/common/fourier.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// A signal's last axis holds the real part, and perhaps the imaginary one.
bool is_real(const Builder& b, Value signal) {
  const Dim parts = b.shape(signal).back();
  if (!parts.is_constant())
    unsupported("only the run can tell whether its input is real or complex; fix the last axis with --shape");
  require(parts == 1 || parts == 2, "its input's last axis must be 1 or 2, not {}", parts.to_string());
  return parts == 1;
}

/// Along the last axis but one.
Value transform_as_is(Builder& b, Value signal, Dim length, bool inverse, bool onesided) {
  const int64_t last = b.rank(signal) - 1;
  require_not_negative(b, {length - 1}, "its transform's length must be positive");
  if (is_real(b, signal)) {
    const Value real = b.reshape(signal, without_axes(b.shape(signal), {last}));
    if (onesided && !inverse) return real_fft(b, real, {length});
    signal = make_complex(b, real, b.scalar(b.dtype(real), 0));
  }
  if (onesided && inverse) {
    const Value real = inverse_real_fft(b, signal, {length});
    return b.reshape(real, with_unit_axis(b.shape(real), last));
  }
  const Value spectrum = complex_fft(b, with_extent(b, signal, last - 1, length), 1, inverse);
  return onesided ? b.slice(spectrum, last - 1, 0, floor_div(length, 2) + 1) : spectrum;
}

/// Any length but a power of two takes three transforms, whose rounding would show in float32.
Value transform(Builder& b, Value signal, Dim length, bool inverse, bool onesided) {
  const bool is_direct = length.is_constant() && std::has_single_bit(static_cast<uint64_t>(length.constant()));
  const Value wide = is_direct ? signal : b.cast(signal, DType::f64);
  return b.cast(transform_as_is(b, wide, length, inverse, onesided), b.dtype(signal));
}

void dft(Operation& op) {
  const Value x = op.input();
  const int64_t rank = op.rank(x);
  int64_t axis = op.opset() < 20 ? op.attributes.integer("axis", 1) : -2;
  if (op.has_input(2)) axis = op.integer(2, "axis");
  axis = normalize_axis(axis, rank);
  require(axis != rank - 1, "its axis is the last, which holds the parts of complex numbers");
  const bool inverse = op.attributes.flag("inverse", false);
  const bool onesided = op.attributes.flag("onesided", false);
  Dim length = inverse && onesided ? (op.shape(x)[axis] - 1) * 2 : op.shape(x)[axis];
  if (op.has_input(1)) length = op.size(1, "dft_length");
  Ints order = iota(rank);
  std::swap(order[axis], order[rank - 2]);
  op.give(op.transpose(transform(op, op.transpose(x, order), length, inverse, onesided), order));
}

void stft(Operation& op) {
  Value signal = op.input();
  if (op.rank(signal) == 2) signal = op.reshape(signal, with_unit_axis(op.shape(signal), 2));
  require(op.rank(signal) == 3, "its signal must have 3 axes, but is {}", to_string(op.shape(signal)));
  const Dim samples = op.shape(signal)[1];
  const Dim step = op.size(1, "frame_step");
  Dim length = op.has_input(2) ? op.shape(op.ranked(2, 1, "window"))[0] : samples;
  if (op.has_input(3)) length = op.size(3, "frame_length");
  require_not_negative(op, {step - 1}, "its frame_step must be positive");
  require_not_negative(op, {samples - length}, "its signal is shorter than a frame");
  const Value numbers = positions(op, floor_div(samples - length, step) + 1, 1);
  const Value starts = op.apply(Op::mul, {numbers, scalar_of(op, step, DType::i32)});
  Value frames = op.gather(signal, op.apply(Op::add, {starts, positions(op, length)}), 1);
  if (op.has_input(2))
    frames = op.apply(Op::mul, {frames, op.reshape(op.ensure_shape(op.input(2), {length}), {length, 1})});
  op.give(transform(op, frames, length, false, op.attributes.flag("onesided", true)));
}

/// A sum of cosines, whose frequencies count up from 0.
void cosine_window(Operation& op, std::initializer_list<double> amplitudes) {
  const Dim size = op.size(0, "size");
  const Dim period = op.attributes.flag("periodic", true) ? size : size - 1;
  const Value turns = op.apply(Op::div, {op.cast(positions(op, size), DType::f64), real_of(op, period, DType::f64)});
  Value sum = op.scalar(DType::f64, 0);
  double frequency = 0;
  for (const double amplitude : amplitudes) {
    const Value wave = op.apply(Op::cos, {op.apply(Op::mul, turns, frequency)});
    sum = op.apply(Op::add, {sum, op.apply(Op::mul, wave, amplitude)});
    frequency += 2 * std::numbers::pi;
  }
  op.give(op.cast(sum, op.attributes.type("output_datatype", DType::f32)));
}

void hann_window(Operation& op) { cosine_window(op, {0.5, -0.5}); }

void blackman_window(Operation& op) { cosine_window(op, {0.42, -0.5, 0.08}); }

void hamming_window(Operation& op) {
  const double alpha = op.opset() < 29 ? 25.0 / 46 : 0.54;
  cosine_window(op, {op.attributes.real("alpha", alpha), -op.attributes.real("beta", 1 - alpha)});
}

void mel_weight_matrix(Operation& op) {
  constexpr double kCornerHertz = 700;
  const Dim bands = op.size(0, "num_mel_bins");
  const Dim length = op.size(1, "dft_length");
  const auto real = [&](size_t index, std::string_view role) { return op.cast(op.single(index, role), DType::f64); };
  const auto to_pitch = [&](Value hertz) { return log_one_plus(op, op.apply(Op::div, hertz, kCornerHertz)); };
  const Value lowest = to_pitch(real(3, "lower_edge_hertz"));
  const Value range = op.apply(Op::sub, {to_pitch(real(4, "upper_edge_hertz")), lowest});
  const Value step = op.apply(Op::div, {range, real_of(op, bands + 2, DType::f64)});
  const Value pitches =
      op.apply(Op::add, {op.apply(Op::mul, {op.cast(positions(op, bands + 2), DType::f64), step}), lowest});
  const Value hertz = op.apply(Op::mul, exp_minus_one(op, pitches), kCornerHertz);
  const Value stretched = op.apply(Op::mul, {hertz, real_of(op, length + 1, DType::f64)});
  const Value corners = op.apply(Op::floor, {op.apply(Op::div, {stretched, real(2, "sample_rate")})});

  // Each band is a triangle, which is 1 at its peak even if a side has no width.
  const Value bin = op.cast(positions(op, floor_div(length, 2) + 1, 1), DType::f64);
  const Value peak = op.slice(corners, 0, 1, bands);
  const Value is_rising = op.apply(Op::less, {bin, peak});
  const Value foot = op.apply(Op::select, {is_rising, op.slice(corners, 0, 0, bands), op.slice(corners, 0, 2, bands)});
  const Value width = op.apply(Op::max, op.apply(Op::abs, {op.apply(Op::sub, {peak, foot})}), 1);
  const Value height = op.apply(Op::sub, {width, op.apply(Op::abs, {op.apply(Op::sub, {bin, peak})})});
  const Value weights = op.apply(Op::div, {op.apply(Op::max, height, 0), width});
  op.give(op.cast(weights, op.attributes.type("output_datatype", DType::f32)));
}

constexpr Lowering kLowerings[] = {
    {"BlackmanWindow", 1, 1, blackman_window},
    {"DFT", 1, 3, dft},
    {"HammingWindow", 1, 1, hamming_window},
    {"HannWindow", 1, 1, hann_window},
    {"MelWeightMatrix", 5, 5, mel_weight_matrix, Takes::elements},
    {"STFT", 2, 4, stft},
};

}  // namespace

Lowerings signal_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
