#include "import/zoo/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "support/interrupt.h"

namespace kiln::zoo {
namespace {

std::span<const int8_t> channel_codes(const Tensor& codes, int64_t channel) {
  const int64_t taps = codes.size() / codes.extents()[0];
  return {reinterpret_cast<const int8_t*>(codes.element(channel * taps)), static_cast<size_t>(taps)};
}

template <class Convert>
void store(std::span<const int8_t> codes, std::byte* to, const Convert& convert) {
  for (const int8_t code : codes) {
    const auto element = convert(code);
    std::memcpy(to, &element, sizeof element);
    to += sizeof element;
  }
}

}  // namespace

Moments after_relu(Moments x) {
  const double deviation = std::sqrt(x.variance);
  const double z = x.mean / deviation;
  const double positive = std::erfc(-z / std::numbers::sqrt2) / 2;
  const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  const double mean = x.mean * positive + deviation * density;
  return {mean, x.mean * mean + x.variance * positive - mean * mean};
}

Moments after_max_pool(Moments x) { return {x.mean + 1.2 * std::sqrt(x.variance), 0.8 * x.variance}; }

Tensor Weights::reals(DType dtype) const {
  TensorBuffer result(dtype, codes.extents());
  for (int64_t channel = 0; channel < codes.extents()[0]; ++channel) {
    check_interrupt();
    const std::span<const int8_t> row = channel_codes(codes, channel);
    std::byte* to = result.element(channel * std::ssize(row));
    const double gain = map.gains[channel];
    if (dtype == DType::f32) {
      store(row, to, [&](int8_t code) { return static_cast<float>(code * gain); });
      continue;
    }
    // Rounding to float16 is slow, and a channel has few different values.
    std::array<std::array<std::byte, 2>, 256> table{};
    for (int code = INT8_MIN; code <= INT8_MAX; ++code) write_real(dtype, table[code - INT8_MIN].data(), code * gain);
    store(row, to, [&](int8_t code) { return table[code - INT8_MIN]; });
  }
  return std::move(result).finish();
}

Weights WeightSource::draw(const Ints& extents, Moments input, Moments wanted, bool has_offsets) {
  const int64_t count = product(extents);
  std::vector<std::byte> bytes(round_up(count, int64_t{8}));
  for (size_t at = 0; at < bytes.size(); at += 8) {
    const uint64_t bits = random_();
    std::memcpy(&bytes[at], &bits, 8);
  }
  bytes.resize(count);
  // Quantised weights are symmetric, so they have no -128.
  std::ranges::replace(bytes, std::byte{0x80}, std::byte{0});

  Weights weights{{DType::i8, extents, Bytes(std::move(bytes))}, {}};
  const double power = has_offsets ? input.variance : input.variance + input.mean * input.mean;
  for (int64_t channel = 0; channel < extents[0]; ++channel) {
    int64_t sum = 0;
    int64_t squares = 1;
    check_interrupt();
    for (const int8_t code : channel_codes(weights.codes, channel)) {
      sum += code;
      squares += int64_t{code} * code;
    }
    const double gain = std::sqrt(wanted.variance / (power * static_cast<double>(squares)));
    weights.map.gains.push_back(gain);
    if (has_offsets) weights.map.offsets.push_back(wanted.mean - gain * static_cast<double>(sum) * input.mean);
  }
  return weights;
}

ChannelMap WeightSource::draw_norm(int64_t channels, Moments input, Moments wanted) {
  ChannelMap map;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double near_one = 0.9 + 0.2 * static_cast<double>(random_()) * 0x1p-64;
    map.gains.push_back(near_one * std::sqrt(wanted.variance / input.variance));
    map.offsets.push_back(wanted.mean - map.gains.back() * input.mean);
  }
  return map;
}

}  // namespace kiln::zoo
