// ONNX's linear quantisation, in the one spelling that `fuse_quantized` recognises.
#pragma once

#include "import/onnx/operation.h"

namespace kiln::onnx {

/// A stored number q stands for (q - zero_point) * scale. Both broadcast against the tensor.
struct Quantization {
  Value scale;
  Value zero_point;  ///< Of the stored type.
};

/// Divides in the scale's type, rounds with ties to even, and saturates. NaN gives the zero point.
Value quantize(Builder& b, Value x, const Quantization& quantization);
/// The result is float32.
Value dequantize(Builder& b, Value stored, const Quantization& quantization);

struct Quantized {
  Value stored;
  Quantization quantization;
};

/// To uint8, with the narrowest range that holds 0 and all of `x`.
Quantized quantize_dynamically(Builder& b, Value x);

/// The value of a scale or a zero point that is known at compile time and the same everywhere.
std::optional<double> uniform_parameter(const Graph& graph, Value parameter);

/// An input that must be int8 or uint8.
Value byte_input(const Operation& op, size_t index);
/// An input that must be a float, as float32.
Value scale_input(Operation& op, size_t index);
/// An input that must be of the type `stored`. If it is left out, 0.
Value zero_point_input(Operation& op, size_t index, DType stored);
/// A scale and then a zero point, each a single number, for a tensor of the type `stored`.
Quantization tensor_quantization(Operation& op, size_t scale_index, DType stored);
/// A parameter with one entry, or one for each position along `axis`, shaped to broadcast against `x`.
Value along_axis(Builder& b, Value parameter, Value x, int64_t axis);

/// (stored + offset) * scale in float32: a dequantisation by constants, which have the tensor's rank.
struct Affine {
  Value stored;
  Tensor offset;  ///< int32
  Tensor scale;   ///< float32
};

Value emit_affine(Builder& b, const Affine& affine);
std::optional<Affine> match_affine(const Graph& graph, Value value);

/// The end of a quantisation with one zero point, from a number of steps that is not yet whole.
struct Saturation {
  DType stored;
  double zero_point;
  double fewest = lowest_of(stored) - zero_point;  ///< Steps from the zero point.
  double most = highest_of(stored) - zero_point;
};

Value round_and_saturate(Builder& b, Value steps, const Saturation& saturation);

/// A quantisation of float32 by one positive scale and one zero point.
struct UniformQuantization {
  Value input;
  double scale;
  Saturation saturation;
};

/// Recognises the last node of one.
std::optional<UniformQuantization> match_quantize(const Graph& graph, const Node& node);

}  // namespace kiln::onnx
