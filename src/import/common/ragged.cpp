#include "import/common/ragged.h"

#include "import/common/dimensions.h"
#include "import/common/indexing.h"

namespace kiln {
namespace {

Value column(Builder& b, Value table, int64_t index) { return b.slice(table, 1, index, 1); }

Value is_unset(Builder& b, Value table) { return b.apply(Op::less, column(b, table, 0), 0); }

Value starts_of(Builder& b, Value sizes) {
  return b.apply(Op::sub, {b.emit(Op::cumulative_sum, {sizes}, AxisAttrs{0}), sizes});
}

/// The extents that the stored tensors share, from axis `first` on.
Shape shared_extents(Builder& b, Value table, const ShapePattern& pattern, int64_t first) {
  Shape shape;
  for (int64_t axis = first; axis < std::ssize(pattern); ++axis) {
    const Value extents = column(b, table, axis + 1);
    shape.push_back(pattern[axis] ? *pattern[axis]
                                  : to_dims(b, b.apply(Op::max, b.reduce(Op::reduce_max, extents, {0}), 0))[0]);
    const Value agrees = b.apply(Op::equal, {extents, scalar_of(b, shape.back(), DType::i32)});
    require_true(b, b.apply(Op::max, {agrees, is_unset(b, table)}), "the elements of a list differ in shape");
  }
  return shape;
}

}  // namespace

Value regular_table(Builder& b, Dim offset, Dim count, const Shape& shape) {
  const Value strides = b.apply(Op::mul, {positions(b, count, 1), scalar_of(b, element_count(shape), DType::i32)});
  const Value offsets = b.apply(Op::add, {strides, scalar_of(b, offset, DType::i32)});
  if (shape.empty()) return offsets;
  return b.concat({offsets, b.broadcast(vector_of(b, shape, DType::i32), {count, std::ssize(shape)})}, 1);
}

Ragged split_ragged(Builder& b, Value x, Value lengths) {
  const Shape rest(b.shape(x).begin() + 1, b.shape(x).end());
  const Dim count = b.shape(lengths)[0];
  const Value rows = b.reshape(b.cast(lengths, DType::i32), {count, 1});
  const Value total = b.reduce(Op::reduce_sum, rows, {0});
  require_true(b, b.apply(Op::less_equal, {b.scalar(DType::i32, 0), rows}), "a length to split by is negative");
  require_true(b, b.apply(Op::equal, {total, scalar_of(b, b.shape(x)[0], DType::i32)}),
               "the lengths to split by do not add up to the tensor's");
  Values columns = {b.apply(Op::mul, {starts_of(b, rows), scalar_of(b, element_count(rest), DType::i32)}), rows};
  if (!rest.empty()) columns.push_back(b.broadcast(vector_of(b, rest, DType::i32), {count, std::ssize(rest)}));
  return {b.reshape(x, {element_count(b.shape(x))}), b.concat(columns, 1)};
}

Value stack_ragged(Builder& b, Ragged ragged, const ShapePattern& pattern) {
  Shape shape = shared_extents(b, ragged.table, pattern, 0);
  const Value unset = is_unset(b, ragged.table);
  const Value places = b.apply(Op::add, {column(b, ragged.table, 0), positions(b, element_count(shape))});
  // Unset tensors read a zero that is added at the end.
  const Value end = scalar_of(b, b.shape(ragged.data)[0], DType::i32);
  const Value padded = b.emit(Op::pad, {ragged.data}, PadAttrs{{0}, {1}});
  shape.insert(shape.begin(), b.shape(ragged.table)[0]);
  return b.reshape(b.gather(padded, b.apply(Op::select, {unset, end, places}), 0), shape);
}

std::pair<Value, Value> concat_ragged(Builder& b, Ragged ragged, const ShapePattern& pattern) {
  Shape shape = shared_extents(b, ragged.table, pattern, 1);
  const Dim count = b.shape(ragged.table)[0];
  require_true(b, b.apply(Op::less_equal, {b.scalar(DType::i32, 0), column(b, ragged.table, 0)}),
               "an element of a list that is concatenated was never set");
  const Value lengths = column(b, ragged.table, 1);
  const Value sizes = b.apply(Op::mul, {lengths, scalar_of(b, element_count(shape), DType::i32)});
  shape.insert(shape.begin(), to_dims(b, b.reduce(Op::reduce_sum, lengths, {0}))[0]);
  const Dim total = element_count(shape);

  // Each result element lies at its own position plus its tensor's shift. The shifts are spread over the result as
  // a running sum of their changes.
  const Value starts = starts_of(b, sizes);
  const Value shifts = b.apply(Op::sub, {column(b, ragged.table, 0), starts});
  const Value previous = b.slice(b.emit(Op::pad, {shifts}, PadAttrs{{1, 0}, {0, 0}}), 0, 0, count);
  const Value changes = b.emit(
      Op::scatter,
      {b.filled(DType::i32, {total + 1, 1}, 0), b.reshape(starts, {count}), b.apply(Op::sub, {shifts, previous})},
      ScatterAttrs{Update::add});
  const Value spread = b.slice(b.emit(Op::cumulative_sum, {changes}, AxisAttrs{0}), 0, 0, total);
  const Value places = b.apply(Op::add, {b.reshape(spread, {total}), positions(b, total)});
  return {b.reshape(b.gather(ragged.data, places, 0), shape), b.cast(b.reshape(lengths, {count}), DType::i64)};
}

}  // namespace kiln
