#include "import/common/scatter.h"

#include "import/common/dimensions.h"
#include "import/common/geometry.h"

namespace kiln {
namespace {

void require_indices(const Type& type, std::string_view role) {
  require(type.dtype == DType::i32 || type.dtype == DType::i64, "its {} must be int32 or int64, not {}", role,
          name_of(type.dtype));
}

void require_countable(Builder& b, Dim rows) {
  const std::string failure =
      fmt::format("it scatters to {} places, more than int32 can count; split the tensor", rows.to_string());
  if (always_at_most(INT32_MAX, rows)) unsupported("{}", failure);
  require_not_negative(b, {INT32_MAX - 1 - rows}, failure);
}

/// The row-major position of each row of `coordinates` among `extents`, or -1 if it is outside them.
Value flat_positions(Builder& b, Value coordinates, const Shape& extents) {
  const Dim count = b.shape(coordinates)[0];
  Value position = b.filled(DType::i32, {count}, 0);
  Value inside = b.scalar(DType::boolean, 1);
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const auto extent = [&](Value like) { return scalar_of(b, extents[axis], b.dtype(like)); };
    const Value coordinate = b.reshape(b.slice(coordinates, 1, axis, 1), {count});
    inside = b.apply(Op::min, {inside, b.apply(Op::less, {coordinate, extent(coordinate)})});
    inside = b.apply(Op::min, {inside, b.apply(Op::less, {b.scalar(b.dtype(coordinate), -1), coordinate})});
    position = b.apply(Op::add, {b.apply(Op::mul, {position, extent(position)}), b.cast(coordinate, DType::i32)});
  }
  return b.apply(Op::select, {inside, position, b.scalar(DType::i32, -1)});
}

}  // namespace

Value scatter_nd(Builder& b, Value data, Value indices, Value updates, Update update) {
  require_indices(b.type(indices), "indices");
  const Shape& shape = b.shape(data);
  Shape leading = b.shape(indices);
  require(!leading.empty() && leading.back().constant() <= b.rank(data),
          "indices of shape {} do not fit a result of {}", to_string(leading), to_string(shape));
  const int64_t depth = leading.back().constant();
  leading.pop_back();
  const Shape indexed(shape.begin(), shape.begin() + depth);
  const Shape part(shape.begin() + depth, shape.end());
  Shape expected = leading;
  expected.insert(expected.end(), part.begin(), part.end());
  require(may_agree(b.shape(updates), expected), "its updates must have the shape {}, not {}", to_string(expected),
          to_string(b.shape(updates)));
  updates = b.ensure_shape(updates, expected);
  require_countable(b, element_count(indexed));

  const Dim count = element_count(leading);
  const Dim width = element_count(part);
  const Values operands = {b.reshape(data, {element_count(indexed), width}),
                           flat_positions(b, b.reshape(indices, {count, depth}), indexed),
                           b.reshape(updates, {count, width})};
  return b.reshape(b.emit(Op::scatter, operands, ScatterAttrs{update}), shape);
}

Value reduce_segments(Builder& b, Value data, Value ids, Dim count, Update update, double initial) {
  require_indices(b.type(ids), "segment ids");
  require_not_negative(b, {count}, "its number of segments is " + count.to_string());
  require_countable(b, count);
  const Shape& shape = b.shape(data);
  require(b.rank(ids) <= b.rank(data) && may_agree(b.shape(ids), {shape.begin(), shape.begin() + b.rank(ids)}),
          "its segment ids have the shape {}, which is not the start of the data's {}", to_string(b.shape(ids)),
          to_string(shape));
  // A spare first row takes the parts with negative ids.
  Shape padded = {count + 1};
  padded.insert(padded.end(), shape.begin() + b.rank(ids), shape.end());
  Shape column = b.shape(ids);
  column.emplace_back(1);
  const double highest = count.is_constant() ? static_cast<double>(count.constant()) : INT32_MAX - 1;
  const Value rows = b.reshape(b.apply(Op::add, b.clamp(ids, -1, highest), 1), column);
  return b.slice(scatter_nd(b, b.filled(b.dtype(data), padded, initial), rows, data, update), 0, 1, count);
}

Value cumulative_sum(Builder& b, Value x, int64_t axis, bool exclusive, bool reverse) {
  const Dim length = b.shape(x).at(axis);
  if (length == 0) return x;
  const auto oriented = [&](Value value) { return reverse ? b.slice(value, axis, length - 1, length, -1) : value; };
  x = oriented(x);
  if (exclusive) {
    PadAttrs leading_zero{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
    leading_zero.before[axis] = 1;
    x = b.slice(b.emit(Op::pad, {x}, leading_zero), axis, 0, length);
  }
  return oriented(b.emit(Op::cumulative_sum, {x}, AxisAttrs{axis}));
}

}  // namespace kiln
