// Complex tensors, which are floats with a last axis of 2.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace kiln {

/// The parts broadcast against each other.
Value make_complex(Builder& b, Value real, Value imaginary);
Value real_part(Builder& b, Value z);
Value imaginary_part(Builder& b, Value z);
Value magnitude(Builder& b, Value z);
Value phase(Builder& b, Value z);
Value conjugate(Builder& b, Value z);

/// The complex number of that magnitude and phase.
Value polar(Builder& b, Value radius, Value angle);

/// Extends any product of real tensors, such as that of matrices, to complex ones.
Value complex_product(Builder& b, Value x, Value y, const std::function<Value(Value, Value)>& product);
Value complex_multiply(Builder& b, Value x, Value y);
Value complex_divide(Builder& b, Value x, Value y);

// Principal values.
Value complex_exp(Builder& b, Value z);
Value complex_log(Builder& b, Value z);
Value complex_sqrt(Builder& b, Value z);

}  // namespace kiln
