// Scatters, segment reductions and counts.
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"
#include "import/common/selection.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

void give_scattered(Operation& op, Value data, Value indices, Value updates, Update update) {
  op.attributes.choice("bad_indices_policy", {"", "DEFAULT", "ERROR"});
  // A vector of indices holds one coordinate for each update.
  if (op.rank(indices) == 1) indices = op.reshape(indices, {op.shape(indices)[0], 1});
  if (op.dtype(data) == DType::boolean && update == Update::add) update = Update::max;
  op.give(scatter_nd(op, data, indices, updates, update));
}

void scatter_into_zeros(Operation& op) {
  give_scattered(op, op.filled(op.dtype(op.input(1)), op.sizes(2, "shape"), 0), op.input(0), op.input(1), Update::add);
}

template <Update Kind>
void tensor_scatter(Operation& op) {
  give_scattered(op, op.input(0), op.input(1), op.input(2), Kind);
}

void tensor_scatter_sub(Operation& op) {
  give_scattered(op, op.input(0), op.input(1), op.apply(Op::neg, {op.input(2)}), Update::add);
}

/// What a fold starts from. For floats, TensorFlow's extremes are finite.
double empty_segment(Update update, DType dtype) {
  const double largest = dtype == DType::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  if (update == Update::max) return is_float(dtype) ? -largest : lowest_of(dtype);
  if (update == Update::min) return is_float(dtype) ? largest : highest_of(dtype);
  return update == Update::mul ? 1 : 0;
}

template <Update Kind>
void unsorted_segments(Operation& op) {
  const Value data = op.input();
  op.give(reduce_segments(op, data, op.input(1), op.size(2, "number of segments"), Kind,
                          empty_segment(Kind, op.dtype(data))));
}

void require_not_negative(Builder& b, Value x, const std::string& failure) {
  require_true(b, logical_not(b, b.apply(Op::less, x, 0)), failure);
}

enum class Fold : uint8_t { sum, product, max, min, mean, sqrt_n };

/// An empty segment holds 0, or 1 for a product.
Value fold_segments(Builder& b, Fold fold, Value data, Value ids, Dim count) {
  require_not_negative(b, ids, "a segment id is negative");
  const DType dtype = b.dtype(data);
  if (fold == Fold::product) return reduce_segments(b, data, ids, count, Update::mul, 1);
  if (fold == Fold::sum) return reduce_segments(b, data, ids, count, Update::add, 0);
  Shape column(b.rank(data), 1);
  column.at(0) = count;
  const Value sizes =
      b.reshape(reduce_segments(b, b.filled(DType::i32, b.shape(ids), 1), ids, count, Update::add, 0), column);
  if (fold == Fold::max || fold == Fold::min) {
    const Value extremes = fold == Fold::max ? reduce_segments(b, data, ids, count, Update::max, lowest_of(dtype))
                                             : reduce_segments(b, data, ids, count, Update::min, highest_of(dtype));
    return b.apply(Op::select, {b.apply(Op::equal, sizes, 0), b.scalar(dtype, 0), extremes});
  }
  const Value size = b.cast(b.apply(Op::max, sizes, 1), dtype);
  const Value sums = reduce_segments(b, data, ids, count, Update::add, 0);
  return b.apply(Op::div, {sums, fold == Fold::mean ? size : b.apply(Op::sqrt, {size})});
}

Value data_with_rows(Operation& op) {
  require(op.input_rank() >= 1, "its data must have an axis, but is a scalar");
  return op.input();
}

template <Fold Kind>
void sorted_segments(Operation& op) {
  const Value ids = op.ranked(1, 1, "list of segment ids");
  op.give(fold_segments(op, Kind, data_with_rows(op), ids, count_ids(op, ids)));
}

template <Fold Kind>
void sparse_segments(Operation& op) {
  op.attributes.ignore({"sparse_gradient"});
  const Value rows = op.gather(data_with_rows(op), op.ranked(1, 1, "list of indices"), 0);
  const Value ids = op.ranked(2, 1, "list of segment ids");
  op.give(
      fold_segments(op, Kind, rows, ids, op.input_count() > 3 ? op.size(3, "number of segments") : count_ids(op, ids)));
}

/// Counts the values of each row. Those beyond the last bin are left out.
Value count_bins(Operation& op, Dim rows, Dim columns, Dim bins, bool is_binary) {
  const Value values = op.cast(op.reshape(op.input(), {rows, columns}), DType::i64);
  require_not_negative(op, values, "a value to count is negative");
  const Value limit = scalar_of(op, bins, DType::i64);
  const Value starts = op.apply(Op::mul, {op.cast(positions(op, rows, 1), DType::i64), limit});
  const Value ids = op.apply(Op::select, {op.apply(Op::less, {values, limit}), op.apply(Op::add, {starts, values}),
                                          op.scalar(DType::i64, -1)});
  const bool is_weighted = !is_binary && element_count(op.input_shape(2)) != 0;
  const Value weights = is_weighted ? op.reshape(op.ensure_shape(op.input(2), op.input_shape()), {rows, columns})
                                    : op.filled(op.dtype(op.input(2)), {rows, columns}, 1);
  return reduce_segments(op, weights, ids, rows * bins, is_binary ? Update::max : Update::add, 0);
}

void bincount(Operation& op) { op.give(count_bins(op, 1, element_count(op.input_shape()), op.size(1, "size"), false)); }

void dense_bincount(Operation& op) {
  Shape shape = op.input_shape();
  require(shape.size() <= 2, "its input must have at most 2 axes, but is {}", to_string(shape));
  if (shape.empty()) shape = {1};
  const Dim columns = std::exchange(shape.back(), op.size(1, "size"));
  const Dim rows = shape.size() == 2 ? shape[0] : 1;
  op.give(op.reshape(count_bins(op, rows, columns, shape.back(), op.attributes.flag("binary_output", false)), shape));
}

/// Values outside the range count for the nearest bin.
void histogram(Operation& op) {
  const Dim bins = op.size(2, "number of bins");
  const Value ends = op.cast(op.ensure_shape(op.input(1), {2}), DType::f64);
  const Value low = op.slice(ends, 0, 0, 1);
  const Value span = op.apply(Op::sub, {op.slice(ends, 0, 1, 1), low});
  require_true(op, op.apply(Op::less, {op.scalar(DType::f64, 0), span}), "its value_range is empty");
  const Value width = op.apply(Op::div, {span, op.cast(scalar_of(op, bins, DType::i64), DType::f64)});
  const Value values = op.cast(op.reshape(op.input(), {element_count(op.input_shape())}), DType::f64);
  const Value place = op.cast(op.apply(Op::div, {op.apply(Op::sub, {values, low}), width}), DType::i32);
  const Value ids = op.apply(Op::min, {op.apply(Op::max, place, 0), scalar_of(op, bins - 1, DType::i32)});
  const Value ones = op.filled(op.real_type("dtype", DataType::int32), op.shape(ids), 1);
  op.give(reduce_segments(op, ones, ids, bins, Update::add, 0));
}

constexpr Lowering kLowerings[] = {
    {"Bincount", 3, bincount},
    {"DenseBincount", 3, dense_bincount},
    {"HistogramFixedWidth", 3, histogram},
    {"ScatterNd", 3, scatter_into_zeros},
    {"SegmentMax", 2, sorted_segments<Fold::max>},
    {"SegmentMean", 2, sorted_segments<Fold::mean>},
    {"SegmentMin", 2, sorted_segments<Fold::min>},
    {"SegmentProd", 2, sorted_segments<Fold::product>},
    {"SegmentSum", 2, sorted_segments<Fold::sum>},
    {"SparseSegmentMean", 3, sparse_segments<Fold::mean>},
    {"SparseSegmentMeanWithNumSegments", 4, sparse_segments<Fold::mean>},
    {"SparseSegmentSqrtN", 3, sparse_segments<Fold::sqrt_n>},
    {"SparseSegmentSqrtNWithNumSegments", 4, sparse_segments<Fold::sqrt_n>},
    {"SparseSegmentSum", 3, sparse_segments<Fold::sum>},
    {"SparseSegmentSumWithNumSegments", 4, sparse_segments<Fold::sum>},
    {"TensorScatterAdd", 3, tensor_scatter<Update::add>},
    {"TensorScatterMax", 3, tensor_scatter<Update::max>},
    {"TensorScatterMin", 3, tensor_scatter<Update::min>},
    {"TensorScatterSub", 3, tensor_scatter_sub},
    {"TensorScatterUpdate", 3, tensor_scatter<Update::replace>},
    {"UnsortedSegmentMax", 3, unsorted_segments<Update::max>},
    {"UnsortedSegmentMin", 3, unsorted_segments<Update::min>},
    {"UnsortedSegmentProd", 3, unsorted_segments<Update::mul>},
    {"UnsortedSegmentSum", 3, unsorted_segments<Update::add>},
};

}  // namespace

Lowerings scatter_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
