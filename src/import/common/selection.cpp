#include "import/common/selection.h"

#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/reductions.h"
#include "import/common/scatter.h"

namespace kiln {
namespace {

/// For each flag, how many are set up to and including it.
Value running_count(Builder& b, Value flags) {
  return b.emit(Op::cumulative_sum, {b.cast(flags, DType::i32)}, AxisAttrs{0});
}

/// An int32 vector of `count`, with `values` folded in at `places`.
Value scattered(Builder& b, Dim count, double initial, Value places, Value values, Update update) {
  const Values operands = {b.filled(DType::i32, {count, 1}, initial), places,
                           b.reshape(values, {b.shape(values)[0], 1})};
  return b.reshape(b.emit(Op::scatter, operands, ScatterAttrs{update}), {count});
}

Value as_number(Builder& b, Value x) { return b.dtype(x) == DType::boolean ? b.cast(x, DType::i32) : x; }

/// For each element of a vector, where its value first occurs. Sorting brings equal ones together.
Value first_equal_element(Builder& b, Value x) {
  const Dim count = b.shape(x)[0];
  const Values sorted = b.emit_all(Op::top_k, {as_number(b, x)}, CountAttrs{count});
  const Value place = positions(b, count);
  const Value previous = b.gather(sorted[0], b.apply(Op::max, b.apply(Op::sub, place, 1), 0), 0);
  const Value differs = logical_not(b, b.apply(Op::equal, {sorted[0], previous}));
  const Value group = running_count(b, differs);
  const Value leaders = scattered(b, count + 1, INT32_MAX, group, sorted[1], Update::min);
  return scattered(b, count, 0, sorted[1], b.gather(leaders, group, 0), Update::replace);
}

/// Compares each slice along an axis with every other: the result is [count, count, elements of a slice].
Value compare_slices(Builder& b, Op comparison, Value x, int64_t axis) {
  const Dim count = b.shape(x)[axis];
  const Dim width = element_count(without_axes(b.shape(x), {axis}));
  Ints order = iota(b.rank(x));
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Value rows = b.transpose(x, order);
  return b.apply(comparison, {b.reshape(rows, {count, 1, width}), b.reshape(rows, {count, width})});
}

/// For each slice along an axis, how many come before it in a dictionary.
Value count_earlier_slices(Builder& b, Value x, int64_t axis) {
  const Value is_below = compare_slices(b, Op::less, as_number(b, x), axis);
  const Value places =
      b.apply(Op::select, {is_below, positions(b, b.shape(is_below)[2]), b.scalar(DType::i32, INT32_MAX)});
  const Value first_below = b.reduce(Op::reduce_min, places, {2});
  const Value is_earlier = b.apply(Op::less, {first_below, b.transpose(first_below, {1, 0, 2})});
  return b.reshape(b.reduce(Op::reduce_sum, b.cast(is_earlier, DType::i32), {0}), {b.shape(x)[axis]});
}

/// For each slice along an axis, where it first occurs.
Value first_equal_slice(Builder& b, Value x, int64_t axis) {
  const Dim count = b.shape(x)[axis];
  const Value same = compare_slices(b, Op::equal, x, axis);
  const Value candidates =
      b.apply(Op::select, {b.reduce(Op::reduce_min, same, {2}), positions(b, count, 1), positions(b, count, 2)});
  return b.reshape(b.reduce(Op::reduce_min, candidates, {1}), {count});
}

}  // namespace

Value nonzero_positions(Builder& b, Value x) {
  const Dim size = element_count(b.shape(x));
  require_not_negative(b, {INT32_MAX - 1 - size}, "it has more elements than int32 can count; split the tensor");
  const Value flags = b.cast(b.cast(b.reshape(x, {size}), DType::boolean), DType::i32);
  const Dim count = to_count(b, b.reduce(Op::reduce_sum, flags, {0}), size);
  // The zeros all go to a spare first place.
  const Value places = b.apply(Op::mul, {running_count(b, flags), flags});
  return b.slice(scattered(b, count + 1, 0, places, positions(b, size), Update::replace), 0, 1, count);
}

Value nonzero(Builder& b, Value x) { return b.cast(unravel(b, nonzero_positions(b, x), b.shape(x)), DType::i64); }

Value unravel(Builder& b, Value places, const Shape& shape) {
  if (shape.empty()) {
    Shape none = b.shape(places);
    none.emplace_back(0);
    return b.filled(b.dtype(places), none, 0);
  }
  Values coordinates(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Value extent = scalar_of(b, shape[axis], b.dtype(places));
    const Value outer = b.apply(Op::div, {places, extent});
    coordinates[axis] = b.apply(Op::sub, {std::exchange(places, outer), b.apply(Op::mul, {outer, extent})});
  }
  coordinates[0] = places;
  return stack(b, coordinates, b.rank(places));
}

Dim count_ids(Builder& b, Value ids) {
  const Value largest = b.reduce(Op::reduce_max, b.cast(ids, DType::i64), iota(b.rank(ids)));
  return to_dims(b, b.apply(Op::add, b.clamp(largest, -1, INT32_MAX), 1))[0];
}

Value invert_permutation(Builder& b, Value order) {
  const Dim count = b.shape(order)[0];
  return scattered(b, count, -1, order, positions(b, count), Update::replace);
}

Distinct unique(Builder& b, Value x, int64_t axis) {
  const Dim size = b.shape(x).at(axis);
  const Value first = b.rank(x) == 1 ? first_equal_element(b, x) : first_equal_slice(b, x, axis);
  const Value is_first = b.apply(Op::equal, {first, positions(b, size)});
  const Value firsts = nonzero_positions(b, is_first);
  const Value inverse = b.gather(b.apply(Op::sub, running_count(b, is_first), 1), first, 0);
  const Value counts = scattered(b, b.shape(firsts)[0], 0, inverse, b.filled(DType::i32, {size}, 1), Update::add);
  return {b.gather(x, firsts, axis), firsts, inverse, counts};
}

Distinct sorted_unique(Builder& b, Value x, int64_t axis) {
  const Distinct found = unique(b, x, axis);
  const Value keys = b.rank(x) == 1 ? found.values : count_earlier_slices(b, found.values, axis);
  const Value order = smallest_first(b, as_number(b, keys), b.shape(keys)[0]);
  return {b.gather(found.values, order, axis), b.gather(found.firsts, order, 0),
          b.gather(invert_permutation(b, order), found.inverse, 0), b.gather(found.counts, order, 0)};
}

}  // namespace kiln
