// Normalisations along the last axis, which holds the channels.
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

/// x / (bias + alpha * s)^beta, where s sums the squares of the channels within `radius`.
Value local_response_norm(Builder& b, Value x, int64_t radius, double bias, double alpha, double beta);

}  // namespace kiln
