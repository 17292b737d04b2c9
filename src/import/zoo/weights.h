// Random weights that keep activations near unit size. Trained batch norms do that by measuring; here each tensor's
// mean and variance are worked out, as if its elements were independent and normal.
#pragma once

#include <random>

#include "ir/tensor.h"

namespace kiln::zoo {

struct Moments {
  double mean = 0;
  double variance = 1;
};

Moments after_relu(Moments x);
/// Of the largest in a pool's window.
Moments after_max_pool(Moments x);

/// `gain * x + offset`, for each channel.
struct ChannelMap {
  std::vector<double> gains;
  std::vector<double> offsets;
};

/// A layer is the product with `codes`, and then `map`.
struct Weights {
  Tensor codes;  ///< int8, with the output channels first.
  ChannelMap map;

  /// The codes times their gains, as float32 or float16.
  Tensor reals(DType dtype) const;
};

// NOLINTNEXTLINE(bugprone-random-generator-seed): every build must give the same network.
class WeightSource {
 public:
  /// Without `has_offsets`, the channels' means spread around 0.
  Weights draw(const Ints& extents, Moments input, Moments wanted, bool has_offsets);
  ChannelMap draw_norm(int64_t channels, Moments input, Moments wanted);

 private:
  std::mt19937_64 random_;  // NOLINT(bugprone-random-generator-seed)
};

}  // namespace kiln::zoo
