#include "import/common/along_axis.h"

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"

namespace kiln {
namespace {

/// The data with the axes that the indices span as one.
Value as_rows(Builder& b, Value data, Value indices) {
  const Shape& shape = b.shape(data);
  Shape rows = {element_count({shape.begin(), shape.begin() + b.rank(indices)})};
  rows.insert(rows.end(), shape.begin() + b.rank(indices), shape.end());
  return b.reshape(data, rows);
}

/// The int64 row that each index names, or -1 for one that is out of range.
Value row_numbers(Builder& b, Value data, Value indices, int64_t axis) {
  const Shape& whole = b.shape(data);
  const Shape& part = b.shape(indices);
  const std::string misfit = fmt::format("its indices {} do not fit its data {}", to_string(part), to_string(whole));
  require(axis < b.rank(indices) && part.size() <= whole.size(), "{}", misfit);
  require(is_integer(b.dtype(indices)), "its indices must be integers, not {}", name_of(b.dtype(indices)));
  const auto number = [&](Dim dim) { return scalar_of(b, dim, DType::i64); };
  const Value index = b.cast(indices, DType::i64);
  Value row = number(0);
  Dim stride = 1;
  for (int64_t at = b.rank(indices) - 1; at >= 0; stride = stride * whole[at--]) {
    if (at != axis) require_not_negative(b, {whole[at] - part[at]}, misfit);
    const Value coordinate = at == axis ? index : b.cast(positions(b, part[at], b.rank(indices) - 1 - at), DType::i64);
    row = b.apply(Op::add, {b.apply(Op::mul, {coordinate, number(stride)}), row});
  }
  const Value is_inside =
      b.apply(Op::min, {b.apply(Op::less, {number(-1), index}), b.apply(Op::less, {index, number(whole[axis])})});
  return b.apply(Op::select, {is_inside, row, number(-1)});
}

}  // namespace

Value gather_along(Builder& b, Value data, Value indices, int64_t axis) {
  const Value rows = row_numbers(b, data, indices, axis);
  return b.gather(as_rows(b, data, indices), rows, 0);
}

Value scatter_along(Builder& b, Value data, Value indices, Value updates, int64_t axis, Update update) {
  const Value rows = row_numbers(b, data, indices, axis);
  const Value coordinates = b.reshape(rows, with_unit_axis(b.shape(rows), -1));
  return b.reshape(scatter_nd(b, as_rows(b, data, indices), coordinates, updates, update), b.shape(data));
}

}  // namespace kiln
