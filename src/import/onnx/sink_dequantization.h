#pragma once

#include "passes/rewriter.h"

namespace kiln::onnx {

/// A rule that does a node's work on the stored integers, if its operands are dequantised, and dequantises after it.
std::optional<Value> sink_dequantization(Rewriter& r, const Node& node);

bool is_finite(const Tensor& numbers);

}  // namespace kiln::onnx
