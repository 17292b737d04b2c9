#pragma once

#include "import/tosa/lowerer.h"

// The steps that TOSA's integer operators share.

namespace kiln::tosa {

/// The operand that holds a zero point, as a scalar of `dtype`.
Value zero_point(Call& call, size_t index, DType dtype, bool is_unsigned = false);

/// `x` less that scalar, in the scalar's type.
Value centred(Builder& b, Value x, Value zero_point);

/// Adds an int32 zero point and saturates to `dtype`, in the form that the kernels fuse.
Value saturated(Builder& b, Value centred, Value zero_point, DType dtype);

/// A clamp of what `saturated` made, as a narrower saturation. Empty if `x` is anything else.
std::optional<Value> narrowed_saturation(Builder& b, Value x, double low, double high);

/// int64 `x` over 2^shift, with ties upward.
Value rounding_shift(Builder& b, Value x, Value shift);

}  // namespace kiln::tosa
