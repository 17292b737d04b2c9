#pragma once

#include "ir/graph.h"

namespace kiln::onnx {

/// Turns the float operators between DequantizeLinear and QuantizeLinear into the integer ones that they stand for.
///
/// A result may move by one step. That is why this is part of importing, and no pass: the interpreter, `kiln verify`
/// and every optimisation level start from the same integers.
Graph fuse_quantized(const Graph& graph);

}  // namespace kiln::onnx
