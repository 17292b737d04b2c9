#include <algorithm>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/tflite/lowerer.h"
#include "import/tflite/lowerings.h"
#include "support/permutations.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

void lower_composite(Operator& op) {
  // The name, the attributes, their format and the version only describe what the decomposition computes.
  for (const int slot : {0, 2, 3, 4}) op.options.skip(slot);
  op.set_outputs(op.lowerer.call(op, op.options.integer(1), op.inputs(0), Role::composite), "decomposition");
}

/// StableHLO does not broadcast.
std::pair<Value, Value> equal_operands(Operator& op) {
  const Value x = op.input(0);
  const Value y = op.input(1);
  require(op.dtype(x) == op.dtype(y) && may_agree(op.shape(x), op.shape(y)),
          "its operands must have one type, but are {} and {}", to_string(op.type(x)), to_string(op.type(y)));
  return {x, op.ensure_shape(y, op.shape(x))};
}

/// On booleans, each of these operators is "or" or "and".
template <Op OnNumbers, Op OnBooleans = OnNumbers>
void binary(Operator& op) {
  const auto [x, y] = equal_operands(op);
  op.set_output(op.apply(op.dtype(x) == DType::boolean ? OnBooleans : OnNumbers, {x, y}));
}

/// A count outside the type's width shifts every bit out.
void shift_left(Operator& op) {
  const auto [x, count] = equal_operands(op);
  const Value shifted = op.apply(Op::shift_left, {x, count});
  const Value fits =
      op.apply(Op::equal, {count, op.clamp(count, 0, static_cast<double>(8 * size_of(op.dtype(x)) - 1))});
  op.set_output(op.apply(Op::select, {fits, shifted, op.scalar(op.dtype(x), 0)}));
}

bool has(const Ints& axes, int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

/// `axes`, which must be distinct, followed by the other axes in order.
Ints with_other_axes(Ints axes, int64_t rank, std::string_view name) {
  const Ints all = iota(rank);
  Ints order = axes;
  std::ranges::copy_if(all, std::back_inserter(order), [&](int64_t axis) { return !has(axes, axis); });
  require(std::ssize(order) == rank, "its {} {} does not name distinct axes below {}", name, to_string(axes), rank);
  return order;
}

/// Each row of `starts` places a window on the leading axes of `data`, and is clamped so that all of the window fits.
/// Gives [rows, window..., the other axes of data...].
Value gather_windows(Operator& op, Value data, Value starts, const Shape& window) {
  const auto depth = std::ssize(window);
  Shape rows(depth + 1, 1);
  rows[0] = op.shape(starts)[0];
  Shape cells = window;
  cells.insert(cells.begin(), rows[0]);
  Values coordinates;
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Value last = scalar_of(op, op.shape(data)[axis] - window[axis], op.dtype(starts));
    const Value given = op.reshape(op.slice(starts, 1, axis, 1), rows);
    const Value start = op.cast(op.apply(Op::min, {op.apply(Op::max, given, 0), last}), DType::i32);
    const Value offsets = positions(op, window[axis], depth - 1 - axis);
    coordinates.push_back(op.broadcast(op.apply(Op::add, {start, offsets}), cells));
  }
  return gather_nd(op, data, stack(op, coordinates, depth + 1));
}

void lower_gather(Operator& op) {
  const Ints offset_axes = op.options.long_integers(0);
  const Ints collapsed_axes = op.options.long_integers(1);
  const Ints indexed_axes = op.options.long_integers(2);
  const auto vector_axis = op.options.scalar<int64_t>(3);
  const Ints sizes = op.counts_by_axis(4, "slice_sizes", 0);
  op.options.skip(5);  // A promise that the indices are sorted.

  Value starts = op.input(1);
  require(op.dtype(starts) == DType::i32 || op.dtype(starts) == DType::i64,
          "its indices must be int32 or int64, not {}", to_string(op.type(starts)));
  require(vector_axis >= 0 && vector_axis <= op.rank(starts), "its index_vector_dim {} does not suit its indices {}",
          vector_axis, to_string(op.shape(starts)));
  if (vector_axis == op.rank(starts)) starts = op.reshape(starts, with_unit_axis(op.shape(starts), vector_axis));
  const auto depth = std::ssize(indexed_axes);
  require_equal(op, {op.shape(starts)[vector_axis]}, {depth},
                fmt::format("its indices {} do not hold {}", to_string(op.shape(starts)), counted(depth, "start")));
  const Shape batch = without_axes(op.shape(starts), {vector_axis});
  const Dim count = element_count(batch);
  starts = op.reshape(move_axis(op, starts, vector_axis, op.rank(starts) - 1), {count, depth});

  const int64_t rank = op.rank(op.input());
  Ints order = with_other_axes(indexed_axes, rank, "start_index_map");
  Value data = op.transpose(op.input(), order);
  Shape window;
  for (int64_t place = 0; place < rank; ++place) {
    const int64_t size = sizes[order[place]];
    require_not_negative(op, {op.shape(data)[place] - size},
                         fmt::format("its slice of {} does not fit in axis {}", size, order[place]));
    if (place < depth) {
      window.emplace_back(size);
    } else {
      data = op.slice(data, place, 0, size);
    }
  }
  Shape repeated = op.shape(data);
  repeated.insert(repeated.begin(), count);
  const Value windows =
      depth == 0 ? op.broadcast(op.with_rank(data, rank + 1), repeated) : gather_windows(op, data, starts, window);
  for (int64_t& axis : order) ++axis;
  order.insert(order.begin(), 0);

  // The offset axes come first in `placed`, and so they do in `shape`.
  const Ints collapsed_first = with_other_axes(collapsed_axes, rank, "collapsed_slice_dims");
  Shape shape;
  for (const int64_t axis : collapsed_first) {
    if (!has(collapsed_axes, axis)) shape.emplace_back(sizes[axis]);
    require(!has(collapsed_axes, axis) || sizes[axis] == 1, "it collapses axis {}, whose slice is not 1 long", axis);
  }
  require(offset_axes.size() == shape.size() && std::ranges::is_sorted(offset_axes),
          "its offset_dims must be {} in ascending order", counted(shape.size(), "number"));
  shape.insert(shape.end(), batch.begin(), batch.end());
  const Ints placed = with_other_axes(offset_axes, std::ssize(shape), "offset_dims");
  const Value batch_last = move_axis(op, op.transpose(windows, inverse(order)), 0, rank);
  op.set_output(op.transpose(op.reshape(batch_last, shape), inverse(placed)));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"STABLEHLO_ADD", 2, none, binary<Op::add, Op::max>},
    {"STABLEHLO_AND", 2, none, binary<Op::bit_and, Op::min>},
    {"STABLEHLO_COMPOSITE", kAnyNumber, composite, lower_composite, Takes::either},
    {"STABLEHLO_COMPOSITE", kAnyNumber, composite, lower_composite, Takes::complex},
    {"STABLEHLO_GATHER", 2, stablehlo_gather, lower_gather, Takes::either},
    {"STABLEHLO_MAXIMUM", 2, none, binary<Op::max>},
    {"STABLEHLO_MINIMUM", 2, none, binary<Op::min>},
    {"STABLEHLO_MULTIPLY", 2, none, binary<Op::mul, Op::min>},
    {"STABLEHLO_SHIFT_LEFT", 2, none, shift_left},
};

}  // namespace

Lowerings stablehlo_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
