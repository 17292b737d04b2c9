#include "import/common/geometry.h"

#include <algorithm>

#include "ir/infer.h"
#include "support/text.h"

namespace kiln {

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is outside a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalize_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Shape complete_shape(const Shape& input, const Ints& extents) {
  Shape shape = to_shape(extents);
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open == shape.end()) return shape;
  *open = 1;
  // With no elements at all, the open axis takes what the other axes that are not empty leave.
  Shape given = shape;
  Shape whole = input;
  if (std::erase(given, Dim(0)) > 0) std::erase(whole, Dim(0));
  const bool valid = std::ranges::count_if(extents, [](int64_t extent) { return extent < 0; }) == 1;
  if (valid) *open = floor_div(element_count(whole), element_count(given));
  if (!valid || element_count(shape) != element_count(input)) {
    fail("cannot reshape {} to {}", to_string(input), to_string(extents));
  }
  return shape;
}

Shape without_axes(const Shape& shape, const Ints& ascending_axes) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::binary_search(ascending_axes, axis)) result.push_back(shape[axis]);
  }
  return result;
}

Shape with_unit_axis(Shape shape, int64_t axis) {
  shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), 1);
  return shape;
}

void pad_same(WindowAttrs& window, const Shape& image) {
  for (int axis = 0; axis < 2; ++axis) {
    require(window.strides[axis] > 0, "the strides must be positive, not {}", to_string(window.strides));
    const Dim extent = image.at(axis + 1);
    const Dim outputs = ceil_div(extent, window.strides[axis]);
    const int64_t span = window_span(window, axis);
    Dim total = (outputs - 1) * window.strides[axis] + span - extent;
    // Its sign is mostly known beforehand, which keeps a symbolic result simple.
    if (span < window.strides[axis] || total.is_constant()) total = span == 1 ? 0 : max(total, 0);
    window.pad_before[axis] = floor_div(total, 2);
    window.pad_after[axis] = total - window.pad_before[axis];
  }
}

}  // namespace kiln
