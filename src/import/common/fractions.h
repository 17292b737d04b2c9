#pragma once

#include "ir/builder.h"

namespace kiln {

/// A cast that keeps sizes known which an exporter took through floats, as in int(ceil(h / 32) * 32). The arithmetic
/// is then exact, as that of float32 is for numbers below 2^24.
Value cast_sizes(Builder& b, Value x, DType to);

}  // namespace kiln
