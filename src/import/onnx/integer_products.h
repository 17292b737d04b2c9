// Products of 8-bit tensors less their zero points, which may differ by row or channel, or arrive at run time.
#pragma once

#include <functional>

#include "import/onnx/quantization.h"

namespace kiln::onnx {

/// A factor and the zero point that the contraction is to take from it.
struct Factor {
  Value value;
  int64_t zero_point;
};

/// Where no single constant can stand for the zero point, the factor becomes int16 and loses it at once.
Factor as_factor(Builder& b, Value stored, Value zero_point);

/// A scale or a zero point, shaped to broadcast against the factor and against the product. A vector has an entry for
/// each row of the left factor, or for each column of the right one.
Value along_rows(Builder& b, Value parameter, Value lhs);
Value along_columns(Builder& b, Value parameter, Value rhs);

/// The int32 product of two matrices or stacks of them, with zero points as `along_rows` and `along_columns` give them.
Value integer_product(Builder& b, Value lhs, Value lhs_zero_point, Value rhs, Value rhs_zero_point);
/// The same times both scales, in float32.
Value scaled_product(Builder& b, const Quantized& lhs, const Quantized& rhs);

/// Calls `multiply` with a vector on the left as one row, and one on the right as one column, as NumPy does.
Value with_matrices(Builder& b, Value lhs, Value rhs, const std::function<Value(Value, Value)>& multiply);

}  // namespace kiln::onnx
