// Operators that compute positions or read through them.
#include <algorithm>
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

void gather_rows(Operation& op) {
  op.attributes.ignore({"validate_indices"});
  op.give(op.gather(op.input(0), op.input(1), normalize_axis(0, op.input_rank())), op.is_complex());
}

void gather_along_axis(Operation& op) {
  int64_t batch_axes = op.attributes.integer("batch_dims", 0);
  if (batch_axes < 0) batch_axes += op.input_rank(1);
  op.give(gather_batches(op, op.input(0), op.input(1), op.axis(2, op.input_rank()), batch_axes), op.is_complex());
}

void lower_gather_nd(Operation& op) {
  op.attributes.choice("bad_indices_policy", {"", "DEFAULT", "ERROR"});
  op.give(gather_nd(op, op.input(0), op.input(1)), op.is_complex());
}

void lower_one_hot(Operation& op) {
  require(is_integer(op.dtype(op.input())), "its indices must be integers, not {}", name_of(op.dtype(op.input())));
  const Value indices = size_of(op.dtype(op.input())) < 8 ? op.input() : op.clamp(op.input(), -1, INT32_MAX);
  op.give(one_hot(op, op.cast(indices, DType::i32), op.size(1, "depth"), op.single(2, "on_value"),
                  op.single(3, "off_value"), op.attributes.integer("axis", -1)));
}

void reverse_sequence(Operation& op) {
  const int64_t batch_axis = normalize_axis(op.attributes.integer("batch_dim", 0), op.input_rank());
  const int64_t step_axis = normalize_axis(op.attributes.integer("seq_dim"), op.input_rank());
  op.give(reverse_sequences(op, op.input(0), op.input(1), batch_axis, step_axis), op.is_complex());
}

/// The first versions of some operators have `k` as an attribute.
Dim read_k(Operation& op, size_t index) {
  return op.input_count() > index ? op.size(index, "k") : op.attributes.integer("k");
}

void top_k(Operation& op) {
  op.attributes.ignore({"sorted"});  // Without it, any order will do.
  const Values results = op.emit_all(Op::top_k, {op.input()}, CountAttrs{read_k(op, 1)});
  op.give(results[0]);
  op.give(op.cast(results[1], op.real_type("index_type", DataType::int32)));
}

void nth_element(Operation& op) {
  const int64_t last = normalize_axis(-1, op.input_rank());
  const Dim n = op.size(1, "n");
  const Dim count = op.attributes.flag("reverse", false) ? n + 1 : op.input_shape().back() - n;
  const Value largest = op.emit_all(Op::top_k, {op.input()}, CountAttrs{count})[0];
  op.give(op.reshape(op.slice(largest, last, count - 1, 1), without_axes(op.input_shape(), {last})));
}

void in_top_k(Operation& op) {
  const Value scores = op.ranked(0, 2, "predictions");
  const Shape shape = op.shape(scores);
  const Value targets = op.cast(op.reshape(op.ensure_shape(op.input(1), {shape[0]}), {shape[0], 1}), DType::i64);
  const auto total = [&](Op reduction, Value x) { return op.reshape(op.reduce(reduction, x, {1}), {shape[0]}); };
  const Value is_target = op.apply(Op::equal, {targets, op.cast(positions(op, shape[1]), DType::i64)});
  const Value own =
      op.reduce(Op::reduce_sum, op.apply(Op::select, {is_target, scores, op.scalar(op.dtype(scores), 0)}), {1});
  const Value better = total(Op::reduce_sum, op.cast(op.apply(Op::less, {own, scores}), DType::i64));
  const Value is_finite = op.apply(Op::less, op.apply(Op::abs, {scores}), std::numeric_limits<double>::infinity());
  const Value can_tell = op.apply(Op::min, {total(Op::reduce_max, is_target), total(Op::reduce_min, is_finite)});
  op.give(op.apply(Op::min, {can_tell, op.apply(Op::less, {better, scalar_of(op, read_k(op, 2), DType::i64)})}));
}

void lower_bucketize(Operation& op) {
  const std::vector<double> boundaries = op.attributes.list("boundaries").reals;
  require(std::ranges::is_sorted(boundaries), "its boundaries do not ascend");
  // As in C, integers are compared with the boundaries as floats.
  const DType common = op.dtype(op.input()) == DType::f64 ? DType::f64 : DType::f32;
  op.give(bucketize(op, op.cast(op.input(), common),
                    op.constant(Tensor::of_reals(common, {std::ssize(boundaries)}, boundaries))));
}

/// For each value, how many of its row's sorted inputs come before it.
template <Op ComesBefore>
void search_sorted(Operation& op) {
  const Value sorted = op.ranked(0, 2, "sorted input");
  const Shape shape = {op.shape(sorted)[0], op.shape(op.ranked(1, 2, "values"))[1]};
  const Value values = op.reshape(op.ensure_shape(op.input(1), shape), with_unit_axis(shape, 2));
  const Value precedes = op.apply(ComesBefore, {op.reshape(sorted, with_unit_axis(op.shape(sorted), 1)), values});
  const Value counts = op.reduce(Op::reduce_sum, op.cast(precedes, op.real_type("out_type", DataType::int32)), {2});
  op.give(op.reshape(counts, shape));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"Bucketize", 1, lower_bucketize},
    {"Gather", 2, gather_rows, anything},
    {"GatherNd", 2, lower_gather_nd, anything},
    {"GatherV2", 3, gather_along_axis, anything},
    {"InTopK", 2, in_top_k},
    {"InTopKV2", 3, in_top_k},
    {"LowerBound", 2, search_sorted<Op::less>},
    {"NthElement", 2, nth_element},
    {"OneHot", 4, lower_one_hot, elements},
    {"ReverseSequence", 2, reverse_sequence, anything},
    {"TopK", 1, top_k},
    {"TopKV2", 2, top_k},
    {"UpperBound", 2, search_sorted<Op::less_equal>},
};

}  // namespace

Lowerings indexing_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
