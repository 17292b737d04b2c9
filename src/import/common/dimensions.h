#pragma once

#include "ir/builder.h"

// Between tensors and dimensions. An operand that gives sizes, such as the shape of a reshape, becomes constants
// where it can, expressions where it follows from other shapes, and new symbols for the rest.

namespace kiln {

/// The dimensions as a vector of int32 or int64. It is a constant if they are.
Value vector_of(Builder& b, const Shape& dims, DType dtype);
Value scalar_of(Builder& b, Dim dim, DType dtype);

/// The elements of an integer tensor, if they all follow from constants and shapes. Emits nothing.
std::optional<Shape> known_dims(const Graph& graph, Value value);

/// The elements of an integer tensor of static shape, in order. Known ones come back as they are, even if negative.
/// The run fails if one of the others is negative.
Shape to_dims(Builder& b, Value value);
/// The same for elements that may be negative at run time. They are clamped to 31 bits and a sign.
Shape to_signed_dims(Builder& b, Value value);
/// A count that the run works out, such as of the true elements of a mask. With its limit, memory can be planned.
Dim to_count(Builder& b, Value scalar, Dim limit);

/// 1 where the dimension is negative, and else 0. With it, arithmetic can choose between two dimensions.
Dim is_negative(Dim dim);

/// Fails with `failure` if one of `values` is negative: now if that is certain, and else at run time.
void require_not_negative(Builder& b, const Shape& values, const std::string& failure);
/// Makes the run fail with `failure` unless every element of `condition` is true.
void require_true(Builder& b, Value condition, const std::string& failure);

}  // namespace kiln
