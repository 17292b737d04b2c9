#include "import/common/indexing.h"

#include <algorithm>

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

}  // namespace

Value positions(Builder& b, Dim count, int64_t unit_axes) {
  const int64_t extent = count.constant();
  if (extent > kMostPositions)
    unsupported("it indexes an axis of {}, and the limit is {}; split the axis in the model", extent, kMostPositions);
  Ints extents(unit_axes + 1, 1);
  extents[0] = extent;
  return b.constant(Tensor::of_integers(DType::i32, std::move(extents), iota(extent)));
}

Value checked_indices(Builder& b, Value indices, Dim limit) { return b.gather(positions(b, limit), indices, 0); }

Value arg_extreme(Builder& b, Op reduction, Value x, int64_t axis) {
  const Dim extent = b.shape(x)[axis];
  require(extent != 0, "axis {} of {} is empty, so it has no extreme", axis, to_string(b.shape(x)));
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
    row = b.apply(Op::add, {b.apply(Op::mul, row, static_cast<double>(extent.constant())), coordinate});
  }
  return b.gather(merge_leading_axes(b, data, depth), row, 0);
}

Value one_hot(Builder& b, Value indices, int64_t depth, Value on, Value off, int64_t axis) {
  require(depth >= 0, "its depth {} is negative", depth);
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
  require(b.shape(lengths) == Shape{batch}, "it has {} sequences, but its lengths are {}", batch.to_string(),
          to_string(b.shape(lengths)));

  const Value length = b.reshape(checked_indices(b, lengths, steps + 1), {batch, 1});
  const Value step = positions(b, steps);
  const Value mirrored = b.apply(Op::sub, {b.apply(Op::sub, length, 1), step});
  const Value source = b.apply(Op::select, {b.apply(Op::less, {step, length}), mirrored, step});
  const Value first_row =
      b.apply(Op::mul, b.cast(positions(b, batch, 1), DType::i64), static_cast<double>(steps.constant()));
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
  const int64_t longer_axis = rows.constant() > columns.constant() ? rank - 2 : rank - 1;
  require(b.shape(diagonal) == without_axes(b.shape(matrices), {longer_axis}), "{} is not the diagonal of {}",
          to_string(b.shape(diagonal)), to_string(b.shape(matrices)));
  const Value on_diagonal = b.apply(Op::equal, {positions(b, rows, 1), positions(b, columns)});
  return b.apply(Op::select,
                 {on_diagonal, b.reshape(diagonal, with_unit_axis(b.shape(diagonal), longer_axis)), matrices});
}

Value bucketize(Builder& b, Value x, Value boundaries) {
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
  const Ints whole = b.type(x).extents();
  const Ints part = b.type(update).extents();
  require_integers(b, starts, "starts");
  require(b.shape(starts) == Shape{b.rank(x)}, "it needs {}, not {}", counted(b.rank(x), "start"),
          to_string(b.shape(starts)));
  require(std::ranges::equal(part, whole, std::less_equal()), "its update {} does not fit in {}",
          to_string(b.shape(update)), to_string(b.shape(x)));
  if (product(part) == 0) return x;

  // The update is stretched over all of x, one axis at a time, and then chosen where it belongs.
  Value inside = b.scalar(DType::boolean, 1);
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    if (part[axis] == whole[axis]) continue;
    const Value start = b.clamp(component(b, starts, axis), 0, static_cast<double>(whole[axis] - part[axis]));
    const Value offsets =
        b.apply(Op::sub, {positions(b, whole[axis], b.rank(x) - 1 - axis), b.cast(start, DType::i32)});
    const Value nearest = b.clamp(offsets, 0, static_cast<double>(part[axis] - 1));
    if (part[axis] > 1) update = b.gather(update, b.reshape(nearest, {whole[axis]}), axis);
    inside = b.apply(Op::min, {inside, b.apply(Op::equal, {offsets, nearest})});
  }
  return b.apply(Op::select, {inside, update, x});
}

}  // namespace kiln
