// What the elementwise families share.
#pragma once

#include "import/onnx/lowerings.h"

namespace kiln::onnx {

/// `shape`, but for extents that are merely `other`'s cut off at a constant, which become those of `other`.
///
/// Exporters slice tables of positions and masks to the sequence's length n, which gives min(n, 512). Broadcasting
/// that against n gives n in every valid run, and saying so keeps all later extents plain.
Shape without_limits(Shape shape, const Shape& other);

/// The operands of a node that broadcasts them, after `without_limits`.
Values broadcast_inputs(Operation& op);

/// `result`, after a check that broadcasting has not made it larger than `shape`.
Value no_larger_than(Builder& b, Value result, const Shape& shape, std::string_view operand);

/// Integers as float64, for the functions of real numbers that ONNX also defines on them.
inline Value as_real(Builder& b, Value x) { return is_float(b.dtype(x)) ? x : b.cast(x, DType::f64); }

template <Op Kind>
void elementwise(Operation& op) {
  op.give(op.apply(Kind, broadcast_inputs(op)));
}

template <Value (*Function)(Builder&, Value)>
void unary(Operation& op) {
  op.give(Function(op, op.input()));
}

}  // namespace kiln::onnx
