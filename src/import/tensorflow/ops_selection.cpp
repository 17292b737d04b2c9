// Operators whose results' sizes depend on the data.
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/scatter.h"
#include "import/common/selection.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

template <bool WithCounts>
void lower_unique(Operation& op) {
  const Ints axes = op.input_count() > 1 ? op.integers(1, "axis") : Ints{};
  require(axes.size() <= 1, "it can have one axis at most, not {}", axes.size());
  const Distinct distinct = axes.empty() ? unique(op, op.ranked(0, 1, "input"))
                                         : unique(op, op.input(), normalize_axis(axes[0], op.input_rank()));
  const DType dtype = op.real_type("out_idx", DataType::int32);
  op.give(distinct.values);
  op.give(op.cast(distinct.inverse, dtype));
  if (WithCounts) op.give(op.cast(distinct.counts, dtype));
}

void list_diff(Operation& op) {
  const Value x = op.ranked(0, 1, "first input");
  const Value matches = op.apply(Op::equal, {op.reshape(x, {op.shape(x)[0], 1}), op.ranked(1, 1, "second input")});
  const Value kept = nonzero_positions(op, logical_not(op, op.reduce(Op::reduce_max, matches, {1})));
  op.give(op.gather(x, kept, 0));
  op.give(op.cast(kept, op.real_type("out_idx", DataType::int32)));
}

/// `data` as a list of its parts, with one for each of the `ids`, whose shape is the start of its own.
Value list_of_parts(Builder& b, Value data, Value ids) {
  const Shape& whole = b.shape(data);
  require(b.rank(ids) <= b.rank(data), "its indices {} have more axes than its data {}", to_string(b.shape(ids)),
          to_string(whole));
  Shape expected = b.shape(ids);
  Shape list = {element_count(expected)};
  for (Shape* shape : {&expected, &list}) shape->insert(shape->end(), whole.begin() + b.rank(ids), whole.end());
  return b.reshape(b.ensure_shape(data, expected), list);
}

void dynamic_partition(Operation& op) {
  constexpr int64_t kMostPartitions = 4096;
  const int64_t count = op.attributes.integer("num_partitions");
  require(count >= 1 && count <= kMostPartitions, "it must have from 1 to {} partitions, not {}", kMostPartitions,
          count);
  const Value parts = list_of_parts(op, op.input(0), op.input(1));
  const Value ids = checked_indices(op, op.input(1), count);
  for (int64_t id = 0; id < count; ++id)
    op.give(op.gather(parts, nonzero_positions(op, op.apply(Op::equal, ids, static_cast<double>(id))), 0),
            op.is_complex());
}

void dynamic_stitch(Operation& op) {
  const size_t count = op.input_count() / 2;
  require(count > 0 && op.input_count() == 2 * count, "it needs indices for each of its data");
  Values ids;
  Values parts;
  for (size_t i = 0; i < count; ++i) {
    ids.push_back(op.reshape(op.input(i), {element_count(op.input_shape(i)), 1}));
    parts.push_back(list_of_parts(op, op.input(count + i), op.input(i)));
  }
  const Value places = op.concat(ids, 0);
  const Value updates = op.concat(parts, 0);
  Shape shape = op.shape(updates);
  shape[0] = count_ids(op, places);
  op.give(scatter_nd(op, op.filled(op.dtype(updates), shape, 0), places, updates, Update::replace));
}

constexpr Lowering kLowerings[] = {
    {"DynamicPartition", 2, dynamic_partition, Takes::anything},
    {"DynamicStitch", kAnyNumber, dynamic_stitch},
    {"ListDiff", 2, list_diff},
    {"ParallelDynamicStitch", kAnyNumber, dynamic_stitch},
    {"Unique", 1, lower_unique<false>},
    {"UniqueV2", 2, lower_unique<false>},
    {"UniqueWithCounts", 1, lower_unique<true>},
    {"UniqueWithCountsV2", 2, lower_unique<true>},
    {"Where", 1, unary<nonzero>},
};

}  // namespace

Lowerings selection_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
