#include "import/common/indexing.h"

#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "support/text.h"

namespace kiln {
namespace {

/// Positions are stored in the library, so this bounds what a few bytes of model can ask for.
constexpr int64_t kMostPositions = int64_t{1} << 24;

void require_integers(Builder& b, Value value, std::string_view role) {
  require(is_integer(b.dtype(value)), "its {} must be integers, not {}", role, name_of(b.dtype(value)));
}

/// Entry `index` of the last axis, which is dropped.
Value component(Builder& b, Value x, int64_t index) {
  const int64_t last = b.rank(x) - 1;
  return b.reshape(b.slice(x, last, index, 1), without_axes(b.shape(x), {last}));
}

/// The first `count` axes as one.
Value merge_leading_axes(Builder& b, Value x, int64_t count) {
  const Shape& shape = b.shape(x);
  Shape merged = {element_count({shape.begin(), shape.begin() + count})};
  merged.insert(merged.end(), shape.begin() + count, shape.end());
  return b.reshape(x, std::move(merged));
}

Value times(Builder& b, Value x, Dim factor) { return b.apply(Op::mul, {x, scalar_of(b, factor, b.dtype(x))}); }

/// Where the update begins along `axis`, as int32.
Value clamped_start(Builder& b, Value starts, int64_t axis, Dim room) {
  const Value start = component(b, starts, axis);
  if (room.is_constant()) return b.cast(b.clamp(start, 0, static_cast<double>(room.constant())), DType::i32);
  return b.apply(Op::min, {b.cast(b.clamp(start, 0, INT32_MAX), DType::i32), scalar_of(b, room, DType::i32)});
}

/// Writes the update as rows, which are all axes from `depth` on. This can be done in place.
Value update_rows(Builder& b, Value x, Value update, Value starts, int64_t depth) {
  const Shape& whole = b.shape(x);
  const Shape& part = b.shape(update);
  const Dim all_rows = element_count({whole.begin(), whole.begin() + depth});
  require_not_negative(b, {INT32_MAX - all_rows}, "it has more rows than int32 can count; split the tensor");
  std::optional<Value> rows;
  for (int64_t axis = 0; axis < depth; ++axis) {
    if (whole[axis] == 1) continue;
    Value place = clamped_start(b, starts, axis, whole[axis] - part[axis]);
    if (part[axis] != 1) place = b.apply(Op::add, {place, positions(b, part[axis], depth - 1 - axis)});
    rows = rows ? b.apply(Op::add, {times(b, *rows, whole[axis]), place}) : place;
  }
  const Shape leading(part.begin(), part.begin() + depth);
  const Dim count = element_count(leading);
  const Dim width = element_count({whole.begin() + depth, whole.end()});
  const Values operands = {b.reshape(x, {all_rows, width}),
                           b.reshape(rows ? *rows : b.filled(DType::i32, leading, 0), {count}),
                           b.reshape(update, {count, width})};
  return b.reshape(b.emit(Op::scatter, operands, ScatterAttrs{Update::replace}), whole);
}

}  // namespace

Value positions(Builder& b, Dim count, int64_t unit_axes) {
  if (!count.is_constant()) {
    Shape shape(unit_axes + 1, 1);
    shape[0] = count;
    const Value counted = b.emit(Op::cumulative_sum, {b.filled(DType::i32, {count}, 1)}, AxisAttrs{0});
    return b.reshape(b.apply(Op::sub, counted, 1), shape);
  }
  const int64_t extent = count.constant();
  require(extent >= 0, "it counts to {}, which is no length; export the model again", extent);
  if (extent > kMostPositions)
    unsupported("it indexes an axis of {}, and the limit is {}; split the axis in the model", extent, kMostPositions);
  Ints extents(unit_axes + 1, 1);
  extents[0] = extent;
  return b.constant(Tensor::of_integers(DType::i32, std::move(extents), iota(extent)));
}

Value checked_indices(Builder& b, Value indices, Dim limit) {
  if (limit.is_constant()) return b.gather(positions(b, limit), indices, 0);
  require_integers(b, indices, "indices");
  const Value wide = b.cast(indices, DType::i64);
  const Value is_below = b.apply(Op::less, {wide, scalar_of(b, limit, DType::i64)});
  require_true(b, b.apply(Op::min, {b.apply(Op::less, {b.scalar(DType::i64, -1), wide}), is_below}),
               "an index is out of range");
  return b.cast(indices, DType::i32);
}

Value arg_extreme(Builder& b, Op reduction, Value x, int64_t axis) {
  const Dim extent = b.shape(x)[axis];
  require_not_negative(b, {extent - 1},
                       fmt::format("axis {} of {} is empty, so it has no extreme", axis, to_string(b.shape(x))));
  const DType dtype = b.dtype(x);
  const Value worst = b.scalar(dtype, identity_of(combiner_of(reduction), dtype));
  const Value numbers = is_float(dtype) ? b.apply(Op::select, {b.apply(Op::equal, {x, x}), x, worst}) : x;
  const Value is_extreme = b.apply(Op::equal, {x, b.reduce(reduction, numbers, {axis})});
  const Value nowhere = b.scalar(DType::i32, INT32_MAX);
  const Value candidates = b.apply(Op::select, {is_extreme, positions(b, extent, b.rank(x) - 1 - axis), nowhere});
  Value first = b.reduce(Op::reduce_min, candidates, {axis});
  if (is_float(dtype))
    first = b.apply(Op::select, {b.apply(Op::equal, {first, nowhere}), b.scalar(DType::i32, 0), first});
  return b.reshape(first, without_axes(b.shape(x), {axis}));
}

Value gather_nd(Builder& b, Value data, Value indices) {
  require_integers(b, indices, "indices");
  require(b.rank(indices) >= 1 && b.shape(indices).back().constant() <= b.rank(data),
          "its indices {} do not hold coordinates in {}", to_string(b.shape(indices)), to_string(b.shape(data)));
  const int64_t depth = b.shape(indices).back().constant();
  if (depth == 1) return b.gather(data, component(b, indices, 0), 0);

  Value row = b.filled(DType::i64, without_axes(b.shape(indices), {b.rank(indices) - 1}), 0);
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Dim extent = b.shape(data)[axis];
    const Value coordinate = b.cast(checked_indices(b, component(b, indices, axis), extent), DType::i64);
    row = b.apply(Op::add, {times(b, row, extent), coordinate});
  }
  return b.gather(merge_leading_axes(b, data, depth), row, 0);
}

Value one_hot(Builder& b, Value indices, Dim depth, Value on, Value off, int64_t axis) {
  require_not_negative(b, {depth}, fmt::format("its depth {} is negative", depth.to_string()));
  axis = normalize_axis(axis, b.rank(indices) + 1);
  const Value classes = positions(b, depth, b.rank(indices) - axis);
  const Value is_on = b.apply(Op::equal, {b.reshape(indices, with_unit_axis(b.shape(indices), axis)), classes});
  return b.apply(Op::select, {is_on, on, off});
}

Value reverse_sequences(Builder& b, Value x, Value lengths, int64_t batch_axis, int64_t step_axis) {
  require(batch_axis != step_axis, "axis {} is both its batch and its sequence", batch_axis);
  const Dim batch = b.shape(x)[batch_axis];
  const Dim steps = b.shape(x)[step_axis];
  require_integers(b, lengths, "lengths");
  require(may_agree(b.shape(lengths), {batch}), "it has {} sequences, but its lengths are {}", batch.to_string(),
          to_string(b.shape(lengths)));

  const Value length = b.reshape(checked_indices(b, lengths, steps + 1), {batch, 1});
  const Value step = positions(b, steps);
  const Value mirrored = b.apply(Op::sub, {b.apply(Op::sub, length, 1), step});
  const Value source = b.apply(Op::select, {b.apply(Op::less, {step, length}), mirrored, step});
  const Value first_row = times(b, b.cast(positions(b, batch, 1), DType::i64), steps);
  const Value rows = b.apply(Op::add, {first_row, b.cast(source, DType::i64)});

  Ints order = {batch_axis, step_axis};
  std::ranges::copy_if(iota(b.rank(x)), std::back_inserter(order),
                       [&](int64_t axis) { return axis != batch_axis && axis != step_axis; });
  Ints back(order.size());
  for (int64_t axis = 0; axis < b.rank(x); ++axis) back[order[axis]] = axis;
  return b.transpose(b.gather(merge_leading_axes(b, b.transpose(x, order), 2), rows, 0), back);
}

Value with_diagonal(Builder& b, Value matrices, Value diagonal) {
  const int64_t rank = b.rank(matrices);
  require(rank >= 2, "its matrices must have at least 2 axes, but are {}", to_string(b.type(matrices)));
  const Dim rows = b.shape(matrices)[rank - 2];
  const Dim columns = b.shape(matrices)[rank - 1];
  const int64_t longer_axis = always_at_most(columns + 1, rows) ? rank - 2 : rank - 1;
  Shape expected = without_axes(b.shape(matrices), {longer_axis});
  const Dim spread = std::exchange(expected.back(), min(rows, columns));
  require(may_agree(b.shape(diagonal), expected), "{} is not the diagonal of {}", to_string(b.shape(diagonal)),
          to_string(b.shape(matrices)));
  diagonal = b.ensure_shape(diagonal, expected);
  if (spread != expected.back()) {
    PadAttrs rest{Shape(rank - 1, 0), Shape(rank - 1, 0)};
    rest.after.back() = spread - b.shape(diagonal).back();
    diagonal = b.emit(Op::pad, {diagonal}, rest);
  }
  const Value on_diagonal = b.apply(Op::equal, {positions(b, rows, 1), positions(b, columns)});
  return b.apply(Op::select,
                 {on_diagonal, b.reshape(diagonal, with_unit_axis(b.shape(diagonal), longer_axis)), matrices});
}

Value bucketize(Builder& b, Value x, Value boundaries) {
  if (!is_static(b.shape(boundaries))) {
    const Value is_below = b.apply(Op::less, {b.reshape(x, with_unit_axis(b.shape(x), -1)), boundaries});
    const Value is_passed = b.apply(Op::equal, is_below, 0);
    return b.reshape(b.reduce(Op::reduce_sum, b.cast(is_passed, DType::i32), {b.rank(x)}), b.shape(x));
  }
  // A binary search, unrolled: the answer lies between `passed` and `passed + open`.
  Value passed = b.filled(DType::i32, b.shape(x), 0);
  for (int64_t open = b.shape(boundaries)[0].constant(); open > 0; open /= 2) {
    const auto step = static_cast<double>(ceil_div(open, 2));
    const Value probe = b.gather(boundaries, b.apply(Op::add, passed, step - 1), 0);
    passed = b.apply(Op::select, {b.apply(Op::less, {x, probe}), passed, b.apply(Op::add, passed, step)});
  }
  return passed;
}

Value update_slice(Builder& b, Value x, Value update, Value starts) {
  const Shape& whole = b.shape(x);
  const Shape& part = b.shape(update);
  require_integers(b, starts, "starts");
  require(may_agree(b.shape(starts), {b.rank(x)}), "it needs {}, not {}", counted(b.rank(x), "start"),
          to_string(b.shape(starts)));
  starts = b.ensure_shape(starts, {b.rank(x)});
  const std::string misfit = fmt::format("its update {} does not fit in {}", to_string(part), to_string(whole));
  require(part.size() == whole.size(), "{}", misfit);
  int64_t depth = 0;
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    require_not_negative(b, {whole[axis] - part[axis]}, misfit);
    if (part[axis] != whole[axis]) depth = axis + 1;
  }
  if (element_count(part) == 0) return x;
  if (depth == 0) return update;
  const bool is_contiguous = element_count({whole.begin(), whole.begin() + depth - 1}) == 1;
  if (is_contiguous || !is_static(whole) || !is_static(part)) return update_rows(b, x, update, starts, depth);

  // The update is stretched over all of x, one axis at a time, and then chosen where it belongs.
  Value inside = b.scalar(DType::boolean, 1);
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    if (part[axis] == whole[axis]) continue;
    const Value start = clamped_start(b, starts, axis, whole[axis] - part[axis]);
    const Value offsets = b.apply(Op::sub, {positions(b, whole[axis], b.rank(x) - 1 - axis), start});
    const Value nearest = b.clamp(offsets, 0, static_cast<double>(part[axis].constant() - 1));
    if (part[axis] != 1) update = b.gather(update, b.reshape(nearest, {whole[axis]}), axis);
    inside = b.apply(Op::min, {inside, b.apply(Op::equal, {offsets, nearest})});
  }
  return b.apply(Op::select, {inside, update, x});
}

}  // namespace kiln
