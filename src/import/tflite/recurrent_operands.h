// The inputs of the recurrent operators, each checked against the type and shape that it must have.
#pragma once

#include "import/common/recurrent.h"
#include "import/tflite/operator.h"

namespace kiln::tflite {

/// The format's numbers for fused activations.
constexpr int64_t kNoActivation = 0;
constexpr int64_t kReluActivation = 1;
constexpr int64_t kTanhActivation = 4;

/// Positions in the operator's list of inputs.
using Indices = std::vector<size_t>;

/// One extent of an input, which must have `rank` axes and no empty one.
Dim extent_of(Operator& op, size_t index, int64_t rank, int64_t axis);

/// The last extent of a sequence, or of its weights if only the run can tell whether they are equal.
Dim width_of(Operator& op, size_t sequence, size_t weights);

Value typed_input(Operator& op, size_t index, const Type& type);

/// A vector as [1, width], the form in which all steps can share it. int16 is widened to int32.
Value row_input(Operator& op, size_t index, DType dtype, Dim width);

/// Inputs of one type, joined along their first axis.
Value joined_inputs(Operator& op, const Indices& indices, const Type& each);

/// A variable, stored in any shape, as [batch, width].
Value read_state(Operator& op, size_t index, DType dtype, Dim batch, Dim width);

/// `run_steps`, as the options of the import have it.
Value run_sequence(Operator& op, Value sequence, Timeline timeline, Values& state, const Step& step);

/// The scale of quantised weights, which must have one, and the zero point 0.
float weight_scale(const Operator& op, size_t index);

/// Weights that multiply floats element by element. 8-bit ones are dequantised.
Value real_weights(Operator& op, size_t index, const Shape& shape);

/// Multiplies floats [..., columns] by matrices [rows, columns], with the results side by side. 8-bit matrices make
/// it a hybrid product, which quantises each row of floats in the way that `asymmetric` says.
Transform real_product(Operator& op, const Indices& matrices, const Shape& each, bool asymmetric);

/// Multiplies int8 values [..., columns], less their zero point, by int8 matrices in the same way, giving int32.
Transform integer_product(Operator& op, const Indices& matrices, const Shape& each, int64_t zero_point);

/// The fused activation in option `slot`, which here may also be tanh.
Transform read_activation(Operator& op, int slot);

}  // namespace kiln::tflite
