// Bringing numbers into a float type that the IR computes with.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace kiln {

/// The dimension as a scalar of a float type.
Value real_of(Builder& b, Dim dim, DType dtype);
/// float16 and bfloat16 as float32, and any other type as it is.
Value widened(Builder& b, Value x);
/// Applies a function of float32 or float64 values to `x` of any type. An integer result is rounded, and saturates.
Value in_floats(Builder& b, Value x, const std::function<Value(Value)>& function);

}  // namespace kiln
