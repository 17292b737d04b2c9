// The layer normalisation of an integer LSTM, with LiteRT's roundings.
#pragma once

#include "import/common/recurrent.h"

namespace kiln {

/// Normalises each row of `x`. All values are int32, and all but the bias lie in the range of int16. The bias has
/// 1/1024 of the weights' scale, and the result 12 bits after the point.
Value integer_layer_norm(Builder& b, Value x, const LayerNorm& norm, float weight_scale);

}  // namespace kiln
