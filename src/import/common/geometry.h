// Axes, shapes and padding as the frameworks spell them.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// A negative axis counts from the end.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// Ascending and without repeats.
Ints normalize_axes(Ints axes, int64_t rank);

/// `extents` with its one constant -1, if any, replaced by whatever keeps the number of elements of `input`.
Shape complete_shape(const Shape& input, const Shape& extents);
/// The same for a tensor of extents, in which the run may turn out to have a -1.
Shape complete_shape(Builder& b, const Shape& input, Value extents);

/// Whether the shapes are equal, or only the run can tell. `Builder::ensure_shape` then has it checked.
bool may_agree(const Shape& a, const Shape& b);

/// Fails with `failure` unless the shapes are equal: now if that is certain, and else at run time.
void require_equal(Builder& b, const Shape& first, const Shape& second, const std::string& failure);

/// The shape that two broadcast to by NumPy's rule. Fails, now or at run time, if there is none.
Shape broadcast_shape(Builder& b, Shape first, Shape second);

Shape without_axes(const Shape& shape, const Ints& ascending_axes);
Shape with_unit_axis(Shape shape, int64_t axis);

/// The padding, both ends together, that gives ceil(extent / stride) windows.
Dim same_padding(Dim extent, int64_t span, int64_t stride);
/// Sets the padding that gives ceil(input / stride) outputs, with an odd cell going to the end.
void pad_same(WindowAttrs& window, const Shape& image);

}  // namespace kiln
