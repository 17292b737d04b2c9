#pragma once

#include "ir/builder.h"

namespace kiln {

/// Pads one axis with `filler`. A negative amount cuts it instead.
Value pad_axis(Builder& b, Value x, int64_t axis, Dim before, Dim after, double filler = 0);

/// Cuts an axis at its end, or pads it there with zeros.
Value with_extent(Builder& b, Value x, int64_t axis, Dim extent);

/// Pads with a scalar that need not be a constant.
Value pad_with(Builder& b, Value x, const Shape& before, const Shape& after, Value filler);

// NumPy's modes of those names, along one axis. The amounts may be longer than the axis, but not negative.
Value edge_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after);
Value wrap_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after);
Value reflect_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after);

}  // namespace kiln
