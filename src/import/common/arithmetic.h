// Arithmetic that the frameworks have as operators, in terms of the IR's primitives.
#pragma once

#include "ir/builder.h"

namespace kiln {

Value logical_not(Builder& b, Value x);
/// Flips every bit of an integer.
Value complement(Builder& b, Value x);
Value is_nan(Builder& b, Value x);
Value sign(Builder& b, Value x);
Value square(Builder& b, Value x);
Value reciprocal_sqrt(Builder& b, Value x);

/// The coefficients start with the constant one.
Value polynomial(Builder& b, Value x, std::initializer_list<double> coefficients);

/// Rounds a float towards zero.
Value truncate(Builder& b, Value x);

/// C's % and fmod.
Value truncated_modulo(Builder& b, Value x, Value y);

/// Python's // and %. What follows from shapes stays known.
Value floor_divide(Builder& b, Value x, Value y);
Value floor_modulo(Builder& b, Value x, Value y);

/// An integer power wraps, and a negative one truncates.
Value power(Builder& b, Value base, Value exponent);

/// C's atan2.
Value arc_tangent(Builder& b, Value y, Value x);

/// The same bytes as another type. A narrower one gains a last axis for the parts, and a wider one consumes it.
Value reinterpret_bytes(Builder& b, Value x, DType to);

}  // namespace kiln
