// Gathers, scatters, and selections whose size depends on the data.
#include <algorithm>
#include <array>
#include <functional>

#include "import/common/along_axis.h"
#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/fractions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/scatter.h"
#include "import/common/selection.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

Value index_input(Operation& op, size_t index) {
  const DType dtype = op.dtype(op.input(index));
  require(dtype == DType::i32 || dtype == DType::i64, "its indices must be int32 or int64, not {}", name_of(dtype));
  return op.input(index);
}

/// A negative index counts from the end of `extent`. One that is out of range stays so.
Value from_start(Builder& b, Value indices, Value extent) {
  const Value counted = b.apply(Op::add, {indices, b.cast(extent, b.dtype(indices))});
  return b.apply(Op::select, {b.apply(Op::less, indices, 0), counted, indices});
}

Value from_start(Builder& b, Value indices, Dim extent) {
  return from_start(b, indices, scalar_of(b, extent, DType::i64));
}

/// Indices that are evenly spaced and have one sign are a view.
std::optional<Value> as_slice(Builder& b, Value data, int64_t axis, const Ints& indices) {
  if (indices.size() < 2) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(indices);
  if (lowest < -kLargestSymbol || highest > kLargestSymbol || (lowest < 0) != (highest < 0)) return std::nullopt;
  const int64_t step = indices[1] - indices[0];
  const auto is_uneven = [&](int64_t left, int64_t right) { return right - left != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return std::nullopt;
  return b.slice(data, axis, indices[0] + (lowest < 0 ? b.shape(data)[axis] : 0), std::ssize(indices), step);
}

/// The indices' axes may come back as one.
Value take(Builder& b, Value data, Value indices, int64_t axis) {
  const Dim extent = b.shape(data)[axis];
  if (element_count(b.shape(indices)) == 1) {
    if (const std::optional<Shape> known = known_dims(b.graph(), indices)) return slice_at(b, data, axis, known->at(0));
  }
  const std::optional<Tensor> constant = evaluate_constant(b.graph(), indices);
  if (!constant) return b.gather(data, from_start(b, indices, extent), axis);
  const Ints numbers = constant->integers();
  for (const int64_t index : extent.is_constant() ? numbers : Ints{}) {
    require(index >= -extent.constant() && index < extent.constant(), "the index {} is outside an axis of {}", index,
            extent.constant());
  }
  if (const std::optional<Value> view = as_slice(b, data, axis, numbers)) return *view;
  const bool any_negative = std::ranges::any_of(numbers, [](int64_t index) { return index < 0; });
  return b.gather(data, any_negative ? from_start(b, indices, extent) : indices, axis);
}

void gather(Operation& op) {
  const Value indices = index_input(op, 1);
  Shape shape = op.shape(op.input());
  const int64_t axis = op.axis(std::ssize(shape), 0);
  shape.insert(shape.erase(shape.begin() + axis), op.shape(indices).begin(), op.shape(indices).end());
  op.give(op.reshape(take(op, op.input(), indices, axis), shape));
}

/// The second input, which holds one index for each element that is read or written.
Value element_indices(Operation& op, int64_t axis) {
  op.ranked(1, op.rank(op.input()), "indices");
  return from_start(op, index_input(op, 1), op.shape(op.input())[axis]);
}

void gather_elements(Operation& op) {
  const int64_t axis = op.axis(op.rank(op.input()), 0);
  op.give(gather_along(op, op.input(), element_indices(op, axis), axis));
}

/// The second input, whose last axis holds coordinates along the data's axes from `first_axis` on.
Value coordinates(Operation& op, int64_t first_axis) {
  const Shape& shape = op.shape(op.input());
  const Value indices = index_input(op, 1);
  const Shape& given = op.shape(indices);
  require(
      first_axis >= 0 && first_axis < std::ssize(given) && first_axis + given.back().constant() <= std::ssize(shape),
      "its indices {} do not hold coordinates in {} from axis {} on", to_string(given), to_string(shape), first_axis);
  const auto first = shape.begin() + first_axis;
  return from_start(op, indices, vector_of(op, {first, first + given.back().constant()}, DType::i64));
}

void lower_gather_nd(Operation& op) {
  const int64_t batch_axes = op.attributes.integer("batch_dims", 0);
  const Value data = op.input();
  const Value given = coordinates(op, batch_axes);
  Shape column = op.shape(given);
  const Shape batch(op.shape(data).begin(), op.shape(data).begin() + batch_axes);
  require_equal(op, batch, {column.begin(), column.begin() + batch_axes}, "its data and indices differ in their batch");
  column.back() = 1;
  Values parts;
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    const Value place = positions(op, column[axis], op.rank(given) - 1 - axis);
    parts.push_back(op.broadcast(op.cast(place, op.dtype(given)), column));
  }
  parts.push_back(given);
  op.give(gather_nd(op, data, op.concat(parts, op.rank(given) - 1)));
}

using Scatter = std::function<Value(Value data, Value updates, Update update)>;

/// The mean of the old value and its updates. That of integers is rounded down.
Value scatter_mean(Builder& b, Value data, Value updates, const Scatter& scatter) {
  const DType dtype = b.dtype(data);
  require(dtype != DType::boolean, "booleans have no mean");
  const DType wide = is_float(dtype) ? DType::f64 : is_signed_integer(dtype) ? DType::i64 : DType::u64;
  const Value sums = scatter(b.cast(data, wide), b.cast(updates, wide), Update::add);
  const Value counts = scatter(b.filled(wide, b.shape(data), 1), b.filled(wide, b.shape(updates), 1), Update::add);
  return b.cast(is_float(dtype) ? b.apply(Op::div, {sums, counts}) : floor_divide(b, sums, counts), dtype);
}

void give_scattered(Operation& op, const Scatter& scatter) {
  using enum Update;
  const Value data = op.input(0);
  const std::array updates = op.dtype(data) == DType::boolean ? std::array{replace, max, min, max, min}
                                                              : std::array{replace, add, mul, max, min};
  const size_t reduction = op.attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  op.give(reduction < updates.size() ? scatter(data, op.input(2), updates[reduction])
                                     : scatter_mean(op, data, op.input(2), scatter));
}

void scatter_elements(Operation& op) {
  const int64_t axis = op.axis(op.rank(op.input()), 0);
  const Value indices = element_indices(op, axis);
  give_scattered(op, [&](Value data, Value updates, Update update) {
    return scatter_along(op, data, indices, updates, axis, update);
  });
}

void lower_scatter_nd(Operation& op) {
  const Value indices = coordinates(op, 0);
  give_scattered(
      op, [&](Value data, Value updates, Update update) { return scatter_nd(op, data, indices, updates, update); });
}

void tensor_scatter(Operation& op) {
  const Value cache = op.input(0);
  const Value update = op.ranked(1, op.rank(cache), "update");
  const int64_t axis = op.axis(op.rank(cache), -2);
  require(axis > 0, "its axis is 0, which is the batch");
  Shape rows(op.shape(cache).begin(), op.shape(cache).begin() + axis);
  rows.push_back(op.shape(update)[axis]);
  Value places = op.cast(positions(op, rows.back()), DType::i64);
  if (op.has_input(2)) {
    Shape column(axis + 1, 1);
    column[0] = rows[0];
    places = op.apply(Op::add, {op.reshape(op.cast(index_input(op, 2), DType::i64), column), places});
  }
  if (op.attributes.choice("mode", {"linear", "circular"}) == 1)
    places = floor_modulo(op, places, scalar_of(op, op.shape(cache)[axis], DType::i64));
  op.give(scatter_along(op, cache, op.broadcast(places, rows), update, axis, Update::replace));
}

void lower_one_hot(Operation& op) {
  const Dim depth = to_dims(op, cast_sizes(op, op.single(1, "depth"), DType::i64))[0];
  Value indices = op.cast(op.input(), DType::i64);
  if (op.opset() >= 11) indices = from_start(op, indices, depth);
  require(may_agree(op.shape(op.input(2)), {2}), "it needs two values, not {}", to_string(op.shape(op.input(2))));
  const Value values = op.ensure_shape(op.input(2), {2});
  const auto value = [&](int64_t index) { return op.reshape(op.slice(values, 0, index, 1), {}); };
  op.give(one_hot(op, op.cast(op.clamp(indices, -1, INT32_MAX), DType::i32), depth, value(1), value(0),
                  op.attributes.integer("axis", -1)));
}

/// The input and its axis. Without one, it is flattened.
std::pair<Value, int64_t> along_optional_axis(Operation& op) {
  const Value x = op.input();
  if (op.attributes.has("axis")) return {x, op.axis(op.rank(x))};
  return {op.reshape(x, {element_count(op.shape(x))}), 0};
}

void compress(Operation& op) {
  const auto [x, axis] = along_optional_axis(op);
  op.give(op.gather(x, nonzero_positions(op, op.ranked(1, 1, "condition")), axis));
}

void lower_unique(Operation& op) {
  const auto [x, axis] = along_optional_axis(op);
  const Distinct found = (op.attributes.flag("sorted", true) ? sorted_unique : unique)(op, x, axis);
  op.give(found.values);
  for (const Value numbers : {found.firsts, found.inverse, found.counts}) op.give(op.cast(numbers, DType::i64));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"Compress", 2, 2, compress, elements},
    {"Gather", 2, 2, gather, elements},
    {"GatherElements", 2, 2, gather_elements, elements},
    {"GatherND", 2, 2, lower_gather_nd, elements},
    {"NonZero", 1, 1, [](Operation& op) { op.give(op.transpose(nonzero(op, op.input()), {1, 0})); }},
    {"OneHot", 3, 3, lower_one_hot, elements},
    {"Scatter", 3, 3, scatter_elements},
    {"ScatterElements", 3, 3, scatter_elements},
    {"ScatterND", 3, 3, lower_scatter_nd},
    {"TensorScatter", 2, 3, tensor_scatter, elements},
    {"Unique", 1, 1, lower_unique},
};

}  // namespace

Lowerings indexing_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
