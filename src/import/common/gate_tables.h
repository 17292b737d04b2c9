// The sigmoid and tanh of an integer LSTM: gemmlowp's 16-bit approximations, tabulated at compile time.
#pragma once

#include "import/common/recurrent.h"

namespace kiln {

// Each transform takes int32 values in the range of int16, of which `integer_bits`, from 0 to 6, lie before the
// binary point. It gives int32 values with 15 bits after the point.
Transform fixed_point_sigmoid(Builder& b, int integer_bits);
Transform fixed_point_tanh(Builder& b, int integer_bits);

}  // namespace kiln
