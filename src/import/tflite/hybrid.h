// Hybrid operators have float activations and integer weights. LiteRT quantises the activations to 8 bits as it runs,
// with a scale of their own for each row or image, so dequantising the weights instead would give another answer.
#pragma once

#include "import/common/contraction.h"
#include "import/tflite/model.h"

namespace kiln::tflite {

/// real = steps * scale
struct HybridInput {
  Value steps;  ///< Integers that already lack their zero point.
  Value scale;  ///< Of the same rank, with extent 1 along the axes that share a scale.
};

/// Quantises float32 values. Those along the last `shared_axes` axes have one scale.
HybridInput quantize_hybrid_input(Builder& b, Value x, bool asymmetric, int64_t shared_axes = 1);

struct HybridWeights {
  Value steps;   ///< int8
  Value scales;  ///< float32: a scalar, or one for each output channel.
};

/// `value` holds the elements of `tensor`, whose axis `channel_axis` runs over the output channels.
HybridWeights hybrid_weights(Builder& b, Value value, const TensorInfo& tensor, int64_t channel_axis = 0);

/// The real values of the int32 sums of products of `input` and `weights`.
Value dequantize_sums(Builder& b, Value sums, const HybridInput& input, const HybridWeights& weights);

/// [..., depth] times [units, depth] gives float32 [..., units]. The input has at least two axes.
Value hybrid_matmul(Builder& b, const HybridInput& input, const HybridWeights& weights);

}  // namespace kiln::tflite
