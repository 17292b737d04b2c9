#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"
#include "import/onnx/families.h"
#include "import/onnx/windows.h"
#include "ir/infer.h"

namespace kiln::onnx {
namespace {

Value times(Builder& b, Value x, Dim factor) { return b.apply(Op::mul, {x, scalar_of(b, factor, b.dtype(x))}); }

/// The row-major place, within its channel, of the first cell of each window that holds the `highest` value.
Value places_of_highest(Builder& b, Value x, Value highest, const WindowAttrs& window) {
  const Shape extents = spatial_extents(b, x);
  const int64_t axes = std::ssize(extents);
  Shape spread = {b.shape(x)[0], b.shape(x)[1]};
  Ints tap_axes;
  Value place = b.scalar(DType::i64, 0);
  Value is_inside = b.scalar(DType::boolean, 1);
  // Each spatial axis becomes one of windows and one of their taps.
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Dim windows = b.shape(highest)[axis + 2];
    const int64_t later = 2 * (axes - 1 - axis);
    const Value start = b.apply(Op::sub, {times(b, positions(b, windows, later + 1), window.strides[axis]),
                                          scalar_of(b, window.pad_before[axis], DType::i32)});
    const Value cell =
        b.apply(Op::add, {start, times(b, positions(b, window.size[axis], later), window.dilations[axis])});
    const Value nearest = b.apply(Op::min, {b.apply(Op::max, cell, 0), scalar_of(b, extents[axis] - 1, DType::i32)});
    x = b.gather(x, b.reshape(nearest, {windows, window.size[axis]}), 2 * axis + 2);
    is_inside = b.apply(Op::min, {is_inside, b.apply(Op::equal, {cell, nearest})});
    place = b.apply(Op::add, {times(b, place, extents[axis]), b.cast(cell, DType::i64)});
    spread.insert(spread.end(), {windows, 1});
    tap_axes.push_back(2 * axis + 3);
  }
  const Value is_highest = logical_not(b, b.apply(Op::less, {x, b.reshape(highest, spread)}));
  const Value nowhere = scalar_of(b, element_count(extents), DType::i64);
  const Value candidates = b.apply(Op::select, {b.apply(Op::min, {is_highest, is_inside}), place, nowhere});
  return b.reshape(b.reduce(Op::reduce_min, candidates, tap_axes), b.shape(highest));
}

Value to_column_major(Builder& b, Value place, const Shape& extents) {
  Value result = b.scalar(DType::i64, 0);
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    const Value rest = b.apply(Op::div, {place, scalar_of(b, *extent, DType::i64)});
    result = b.apply(Op::add, {times(b, result, *extent), b.apply(Op::sub, {place, times(b, rest, *extent)})});
    place = rest;
  }
  return result;
}

void max_pool(Operation& op) {
  const Value x = op.input();
  const WindowAttrs window = read_pool(op, x).window;
  const bool is_column_major = op.attributes.flag("storage_order", false);
  const Value highest = pooling(op, Op::max_pool, x, window);
  op.give(highest);
  if (!op.wants(1)) return;
  const Shape extents = spatial_extents(op, x);
  Value place = places_of_highest(op, x, highest, window);
  if (is_column_major) place = to_column_major(op, place, extents);
  Shape planes = op.shape(x);
  std::fill(planes.begin() + 2, planes.end(), 1);
  const Value plane = op.cast(op.reshape(positions(op, element_count(planes)), planes), DType::i64);
  op.give(op.apply(Op::add, {times(op, plane, element_count(extents)), place}));
}

void max_unpool(Operation& op) {
  const Value x = op.input();
  const Shape extents = spatial_extents(op, x);
  const WindowAttrs window = read_window(op, extents, op.attributes.integers("kernel_shape"));
  Shape shape = op.shape(x);
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    shape[axis + 2] = (extents[axis] - 1) * window.strides[axis] + window_span(window, axis) - window.pad_before[axis] -
                      window.pad_after[axis];
  }
  if (op.has_input(2)) shape = op.sizes(2, "output_shape");
  require(std::ssize(shape) == op.rank(x), "its output_shape must have {} entries, not {}", op.rank(x), shape.size());
  const Dim count = element_count(op.shape(x));
  const Value places = op.reshape(op.ensure_shape(op.input(1), op.shape(x)), {count, 1});
  const Value zeros = op.filled(op.dtype(x), {element_count(shape)}, 0);
  op.give(op.reshape(scatter_nd(op, zeros, places, op.reshape(x, {count}), Update::replace), shape));
}

void average_pool(Operation& op) { op.give(average_pooling(op, op.input())); }

Value over_space(Builder& b, Op reduction, Value x) {
  require(b.rank(x) >= 2, "it needs a batch and channels, but is given {}", to_string(b.shape(x)));
  const Ints all = iota(b.rank(x));
  return all.size() == 2 ? x : b.reduce(reduction, x, {all.begin() + 2, all.end()});
}

template <Op Reduction>
void global_pool(Operation& op) {
  op.give(over_space(op, Reduction, op.input()));
}

/// The p-norm of each group of cells that `sum` adds up.
Value lp_norm(Operation& op, const auto& sum) {
  const auto p = static_cast<double>(op.attributes.integer("p", 2));
  require(p > 0, "its p must be positive, not {}", p);
  if (p == 2) return op.apply(Op::sqrt, {sum(square(op, op.input()))});
  const Value magnitudes = op.apply(Op::abs, {op.input()});
  return p == 1 ? sum(magnitudes) : op.apply(Op::pow, sum(op.apply(Op::pow, magnitudes, p)), 1 / p);
}

void lp_pool(Operation& op) {
  op.give(lp_norm(op, [&](Value powers) { return pooling(op, Op::sum_pool, powers, read_pool(op, powers).window); }));
}

void global_lp_pool(Operation& op) {
  op.give(lp_norm(op, [&](Value powers) { return over_space(op, Op::reduce_sum, powers); }));
}

constexpr Lowering kLowerings[] = {
    {"AveragePool", 1, 1, average_pool},
    {"GlobalAveragePool", 1, 1, global_pool<Op::mean>},
    {"GlobalLpPool", 1, 1, global_lp_pool},
    {"GlobalMaxPool", 1, 1, global_pool<Op::reduce_max>},
    {"LpPool", 1, 1, lp_pool},
    {"MaxPool", 1, 1, max_pool},
    {"MaxUnpool", 2, 3, max_unpool},
};

}  // namespace

Lowerings pool_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
