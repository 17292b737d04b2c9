#pragma once

#include "ir/builder.h"

namespace kiln {

/// Pads one axis with `filler`. A negative amount cuts it instead.
Value pad_axis(Builder& b, Value x, int64_t axis, Dim before, Dim after, double filler = 0);

/// Cuts an axis at its end, or pads it there with zeros.
Value with_extent(Builder& b, Value x, int64_t axis, Dim extent);

/// Pads with a scalar that need not be a constant.
Value pad_with(Builder& b, Value x, const Shape& before, const Shape& after, Value filler);

}  // namespace kiln
