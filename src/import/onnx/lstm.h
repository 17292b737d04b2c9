// The part of LSTM that its quantised form shares.
#pragma once

#include <functional>

#include "import/onnx/operation.h"

namespace kiln::onnx {

/// Multiplies `x` along its last axis by one direction's matrix in input `weights`: 1 for the whole sequence, and 2 for
/// one step's hidden state. The last axis of the result has the four gates' sums.
using WeightProduct = std::function<Value(Value x, size_t weights, int64_t direction)>;

/// Reads LSTM's attributes and its inputs other than the two weights, and gives its outputs.
void lower_lstm(Operation& op, const WeightProduct& product);

}  // namespace kiln::onnx
