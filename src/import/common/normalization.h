// Normalisations. Those without axes run along the last one, which holds the channels.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// Each member has one entry for each channel.
struct BatchNorm {
  Value mean;
  Value variance;
  Value scale;
  Value offset;
};

/// One product and one sum on `x`, which `fold_scales` moves into a convolution if the statistics are constant.
Value batch_norm(Builder& b, Value x, const BatchNorm& norm, double epsilon);

/// The statistics keep the normalised axes, with extent 1.
struct Standardized {
  Value result;
  Value mean;
  Value inverse_deviation;
};

/// Brings `x` to mean 0 and variance 1 over the axes.
Standardized standardize(Builder& b, Value x, const Ints& axes, double epsilon);
/// The same with the mean taken to be 0.
Standardized divide_by_rms(Builder& b, Value x, const Ints& axes, double epsilon);

/// How many channels before and after its own a channel's neighbourhood has.
struct ChannelReach {
  int64_t before;
  int64_t after;
};

/// x / (bias + alpha * s)^beta, where s sums the squares of the channels within reach.
Value local_response_norm(Builder& b, Value x, ChannelReach reach, double bias, double alpha, double beta);
Value local_response_norm(Builder& b, Value x, int64_t radius, double bias, double alpha, double beta);

}  // namespace kiln
