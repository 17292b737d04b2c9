#include "import/common/geometry.h"

#include <algorithm>

#include "import/common/dimensions.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Cancelling equal extents before dividing keeps a symbolic quotient simple, and right when they are 0.
Shape without_common(Shape factors, const Shape& others) {
  for (const Dim& other : others) {
    if (const auto same = std::ranges::find(factors, other); same != factors.end()) factors.erase(same);
  }
  return factors;
}

}  // namespace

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

Shape complete_shape(const Shape& input, const Shape& extents) {
  Shape shape = extents;
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open == shape.end()) return shape;
  *open = 1;
  // With no elements at all, the open axis takes what the other axes that are not empty leave.
  Shape given = shape;
  Shape whole = input;
  if (std::erase(given, Dim(0)) > 0) std::erase(whole, Dim(0));
  const auto is_below_zero = [](Dim extent) { return extent.is_constant() && extent.constant() < 0; };
  const bool valid = std::ranges::count_if(extents, is_below_zero) == 1;
  if (valid)
    *open = floor_div(element_count(without_common(whole, given)), element_count(without_common(given, whole)));
  if (!valid || !may_agree({element_count(shape)}, {element_count(input)})) {
    fail("cannot reshape {} to {}", to_string(input), to_string(extents));
  }
  return shape;
}

Shape complete_shape(Builder& b, const Shape& input, Value extents) {
  if (const std::optional<Shape> known = known_dims(b.graph(), extents)) return complete_shape(input, *known);
  if (!is_integer(b.dtype(extents)) || !is_static(b.shape(extents))) return to_dims(b, extents);  // It says why not.
  const Dim rank = element_count(b.shape(extents));
  const Value given = b.cast(b.reshape(extents, {rank}), DType::i64);
  for (int64_t axis = 0; axis < rank.constant(); ++axis) {
    if (known_dims(b.graph(), b.slice(given, 0, axis, 1)) == Shape{-1}) return complete_shape(input, to_dims(b, given));
  }

  const auto total = [&](Op reduction, Value x) { return b.reduce(reduction, x, {0}); };
  const Value is_open = b.apply(Op::equal, given, -1);
  require_true(b, b.apply(Op::less, total(Op::reduce_sum, b.cast(is_open, DType::i64)), 2),
               "the new shape has more than one -1");
  const Value has_zero = total(Op::reduce_max, b.apply(Op::equal, given, 0));
  const Value own = vector_of(b, input, DType::i64);
  const Value whole = total(Op::reduce_product, b.apply(Op::max, {own, b.cast(has_zero, DType::i64)}));
  const Value rest = b.apply(Op::div, {whole, total(Op::reduce_product, b.apply(Op::max, given, 1))});
  return to_dims(b, b.apply(Op::select, {is_open, rest, given}));
}

bool may_agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return x == y || !(x - y).is_constant(); });
}

void require_equal(Builder& b, const Shape& first, const Shape& second, const std::string& failure) {
  require(first.size() == second.size(), "{}", failure);
  Shape differences;
  for (size_t axis = 0; axis < first.size(); ++axis)
    differences.insert(differences.end(), {first[axis] - second[axis], second[axis] - first[axis]});
  require_not_negative(b, differences, failure);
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

Dim same_padding(Dim extent, int64_t span, int64_t stride) {
  if (span == 1) return 0;
  const Dim total = (ceil_div(extent, stride) - 1) * stride + span - extent;
  // Its sign is mostly known beforehand, which keeps a symbolic result simple.
  return span < stride || total.is_constant() ? max(total, 0) : total;
}

void pad_same(WindowAttrs& window, const Shape& image) {
  for (int axis = 0; axis < 2; ++axis) {
    require(window.strides[axis] > 0, "the strides must be positive, not {}", to_string(window.strides));
    const Dim total = same_padding(image.at(axis + 1), window_span(window, axis), window.strides[axis]);
    window.pad_before[axis] = floor_div(total, 2);
    window.pad_after[axis] = total - window.pad_before[axis];
  }
}

Shape broadcast_shape(Builder& b, Shape first, Shape second) {
  const std::string failure = fmt::format("the shapes {} and {} do not broadcast", to_string(first), to_string(second));
  const size_t rank = std::max(first.size(), second.size());
  for (Shape* shape : {&first, &second}) shape->insert(shape->begin(), rank - shape->size(), 1);
  const Shape both = broadcast_shapes(first, second);
  const auto distance = [](Dim x, Dim y) { return max(x - y, y - x); };
  Shape slack;
  for (size_t axis = 0; axis < rank; ++axis) {
    for (const Dim extent : {first[axis], second[axis]}) {
      if (extent != 1 && extent != both[axis])
        slack.push_back(0 - min(distance(extent, 1), distance(extent, both[axis])));
    }
  }
  require_not_negative(b, slack, failure);
  return both;
}

}  // namespace kiln
