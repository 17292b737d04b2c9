// The front end of TensorFlow's speech models.
#include <bit>
#include <cmath>
#include <numbers>

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/elementary.h"
#include "import/common/fourier.h"
#include "import/common/indexing.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

Value counting(Builder& b, Dim count, int64_t unit_axes = 0) {
  return b.cast(positions(b, count, unit_axes), DType::f32);
}

void audio_spectrogram(Operation& op) {
  const Value samples = op.transpose(op.ranked(0, 2, "input"), {1, 0});
  const int64_t size = op.attributes.integer("window_size");
  const int64_t stride = op.attributes.integer("stride");
  require(size >= 2 && size <= INT32_MAX && stride >= 1 && stride <= INT32_MAX, "it cannot step a window of {} by {}",
          size, stride);
  const Dim frames = max(floor_div(op.shape(samples)[1] - size, stride) + 1, 0);
  const Value starts = op.apply(Op::mul, positions(op, frames, 1), static_cast<double>(stride));
  const Value framed = op.gather(samples, op.apply(Op::add, {starts, positions(op, size)}), 1);
  const Value angles = op.apply(Op::mul, counting(op, size), std::numbers::pi / static_cast<double>(size));
  const Value hann = square(op, op.apply(Op::sin, {angles}));
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const Value amplitude = magnitude(op, real_fft(op, op.apply(Op::mul, {framed, hann}), {length}));
  op.give(op.attributes.flag("magnitude_squared", false) ? square(op, amplitude) : amplitude);
}

/// [bins, channels]: triangles that are evenly spaced on the mel scale.
Value mel_filters(Builder& b, Dim bins, Value sample_rate, double lowest, double highest, int64_t channels) {
  constexpr double kKnee = 700;
  const Value steps = b.cast(scalar_of(b, bins * 2 - 2, DType::i64), DType::f64);
  const Value bin_width = b.apply(Op::div, {b.cast(sample_rate, DType::f64), steps});
  const Value bin = b.cast(positions(b, bins, 1), DType::f64);
  const auto in_bins = [&](double hertz) { return b.apply(Op::div, {b.scalar(DType::f64, hertz), bin_width}); };
  const Value first = b.apply(Op::floor, {b.apply(Op::add, in_bins(lowest), 1.5)});
  const Value is_used =
      b.apply(Op::min, {b.apply(Op::less_equal, {first, bin}), b.apply(Op::less_equal, {bin, in_bins(highest)})});

  // The scale's constant factor cancels, since only the distance in spacings counts.
  const double spacing = std::log((kKnee + highest) / (kKnee + lowest)) / static_cast<double>(channels + 1);
  const Value above = b.apply(Op::div, b.apply(Op::sub, b.apply(Op::mul, {bin, bin_width}), lowest), kKnee + lowest);
  const Value place = b.apply(Op::div, log_one_plus(b, b.cast(above, DType::f32)), spacing);
  const Value distance = b.apply(Op::abs, {b.apply(Op::sub, {place, b.apply(Op::add, counting(b, channels), 1)})});
  const Value weights = b.apply(Op::max, b.apply(Op::sub, {b.scalar(DType::f32, 1), distance}), 0);
  return b.apply(Op::select, {is_used, weights, b.scalar(DType::f32, 0)});
}

/// [channels, coefficients]
Value cosine_transform(Builder& b, int64_t channels, int64_t coefficients) {
  std::vector<double> weights;
  const auto count = static_cast<double>(channels);
  for_each_index(Ints{channels, coefficients}, [&](const Ints& at) {
    const double angle = std::numbers::pi / count * (static_cast<double>(at[0]) + 0.5) * static_cast<double>(at[1]);
    weights.push_back(std::sqrt(2 / count) * std::cos(angle));
  });
  return b.constant(Tensor::of_reals(DType::f32, {channels, coefficients}, weights));
}

void mfcc(Operation& op) {
  constexpr int64_t kMostChannels = 4096;
  constexpr double kQuietest = 1e-12;
  const Value power = op.ranked(0, 3, "spectrogram");
  const double lowest = op.attributes.real("lower_frequency_limit", 20);
  const double highest = op.attributes.real("upper_frequency_limit", 4000);
  const int64_t channels = op.attributes.integer("filterbank_channel_count", 40);
  const int64_t coefficients = op.attributes.integer("dct_coefficient_count", 13);
  require(lowest >= 0 && lowest < highest, "it has no frequencies from {} to {}", lowest, highest);
  require(coefficients >= 1 && coefficients <= channels && channels <= kMostChannels,
          "it cannot make {} coefficients of {} channels", coefficients, channels);
  const Value filters = mel_filters(op, op.shape(power)[2], op.single(1, "sample rate"), lowest, highest, channels);
  const Value energies = matmul(op, op.apply(Op::sqrt, {power}), filters, false, false);
  const Value levels = op.apply(Op::log, {op.apply(Op::max, energies, kQuietest)});
  op.give(matmul(op, levels, cosine_transform(op, channels, coefficients), false, false));
}

constexpr Lowering kLowerings[] = {
    {"AudioSpectrogram", 1, audio_spectrogram},
    {"Mfcc", 2, mfcc},
};

}  // namespace

Lowerings audio_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
