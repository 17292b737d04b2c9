// Reductions, running folds and the positions of extremes.
#include "import/common/along_axis.h"
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/elementary.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/reductions.h"
#include "import/common/scans.h"
#include "import/common/scatter.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

Value sum_of_magnitudes(Builder& b, Value x, const Ints& axes) {
  return fold<Op::reduce_sum>(b, b.apply(Op::abs, {x}), axes);
}

Value sum_of_squares(Builder& b, Value x, const Ints& axes) { return fold<Op::reduce_sum>(b, square(b, x), axes); }

Value log_of_sum(Builder& b, Value x, const Ints& axes) { return b.apply(Op::log, {fold<Op::reduce_sum>(b, x, axes)}); }

using Fold = Value (*)(Builder&, Value, const Ints&);

template <Fold Function>
Value on_reals(Builder& b, Value x, const Ints& axes) {
  return b.cast(Function(b, as_real(b, x), axes), b.dtype(x));
}

void give_reduced(Operation& op, Value x, const Ints& axes) {
  op.give(op.attributes.flag("keepdims", true) ? x : op.reshape(x, without_axes(op.shape(x), axes)));
}

/// The axes are an input from opset `Since` on.
template <Fold Function, int64_t Since = 18>
void reduction(Operation& op) {
  const Value x = op.input();
  Ints axes = normalize_axes(op.attribute_or_input("axes", Since, 1).value_or(Ints{}), op.rank(x));
  const bool keeps_empty = op.opset() >= Since && op.attributes.flag("noop_with_empty_axes", false);
  if (axes.empty() && !keeps_empty) axes = iota(op.rank(x));
  give_reduced(op, Function(op, x, axes), axes);
}

/// The int32 position of the first or the last extreme. As in NumPy, a NaN is more extreme than any number.
Value extreme_position(Builder& b, Op reduction, Value x, int64_t axis, bool last) {
  Value is_extreme = b.apply(Op::equal, {x, b.reduce(reduction, x, {axis})});
  if (is_float(b.dtype(x))) is_extreme = b.apply(Op::max, {is_extreme, is_nan(b, x)});
  const Value place = positions(b, b.shape(x)[axis], b.rank(x) - 1 - axis);
  const Value candidates = b.apply(Op::select, {is_extreme, place, b.scalar(DType::i32, last ? -1 : INT32_MAX)});
  return b.reduce(last ? Op::reduce_max : Op::reduce_min, candidates, {axis});
}

template <Op Reduction>
void lower_arg_extreme(Operation& op) {
  const Value x = op.input();
  const int64_t axis = op.axis(op.rank(x), 0);
  require_not_negative(op, {op.shape(x)[axis] - 1},
                       fmt::format("axis {} of {} is empty, so it has no extreme", axis, to_string(op.shape(x))));
  const Value place = extreme_position(op, Reduction, x, axis, op.attributes.flag("select_last_index", false));
  give_reduced(op, op.cast(place, DType::i64), {axis});
}

/// Before opset 13, all axes from `axis` on count as one.
void hardmax(Operation& op) {
  Value x = op.input();
  const Shape shape = op.shape(x);
  const int64_t axis = op.axis(op.rank(x), op.opset() < 13 ? 1 : -1);
  if (op.opset() < 13) {
    Shape merged(shape.begin(), shape.begin() + axis);
    merged.push_back(element_count({shape.begin() + axis, shape.end()}));
    x = op.reshape(x, merged);
  }
  const Value place = positions(op, op.shape(x)[axis], op.rank(x) - 1 - axis);
  const Value is_first = op.apply(Op::equal, {place, extreme_position(op, Op::reduce_max, x, axis, false)});
  op.give(op.reshape(op.cast(is_first, op.dtype(x)), shape));
}

void top_k(Operation& op) {
  const int64_t last = op.rank(op.input()) - 1;
  Ints order = iota(last + 1);
  std::swap(order[op.axis(last + 1, -1)], order[last]);
  const Value x = op.transpose(op.input(), order);
  const Dim count = op.opset() < 10 ? op.attributes.integer("k") : op.size(1, "count");
  op.attributes.ignore({"sorted"});  // Any order will do for an unsorted result.
  Values found;
  if (op.attributes.flag("largest", true)) {
    found = op.emit_all(Op::top_k, {x}, CountAttrs{count});
  } else {
    const Value places = smallest_first(op, x, count);
    found = {gather_along(op, x, places, last), places};
  }
  op.give(op.transpose(found[0], order));
  op.give(op.transpose(op.cast(found[1], DType::i64), order));
}

int64_t running_axis(Operation& op) { return normalize_axis(op.integer(1, "axis"), op.rank(op.input())); }

void running_sum(Operation& op) {
  op.give(cumulative_sum(op, op.input(), running_axis(op), op.attributes.flag("exclusive", false),
                         op.attributes.flag("reverse", false)));
}

void running_product(Operation& op) {
  const Combiner multiply = [](Builder& b, Value x, Value y) { return b.apply(Op::mul, {x, y}); };
  op.give(scan(op, op.input(), running_axis(op), multiply, 1, op.attributes.flag("exclusive", false),
               op.attributes.flag("reverse", false)));
}

void running_log_sum_exp(Operation& op) {
  const Value x = op.input();
  op.give(scan(op, x, op.axis(op.rank(x), 0), log_of_sum_of_exps, lowest_of(op.dtype(x)), false, false));
}

constexpr Lowering kLowerings[] = {
    {"ArgMax", 1, 1, lower_arg_extreme<Op::reduce_max>},
    {"ArgMin", 1, 1, lower_arg_extreme<Op::reduce_min>},
    {"CumProd", 2, 2, running_product},
    {"CumSum", 2, 2, running_sum},
    {"Hardmax", 1, 1, hardmax},
    {"LogCumSumExp", 1, 1, running_log_sum_exp},
    {"ReduceL1", 1, 2, reduction<sum_of_magnitudes>},
    {"ReduceL2", 1, 2, reduction<on_reals<euclidean_norm>>},
    {"ReduceLogSum", 1, 2, reduction<on_reals<log_of_sum>>},
    {"ReduceLogSumExp", 1, 2, reduction<on_reals<log_sum_exp>>},
    {"ReduceMax", 1, 2, reduction<fold<Op::reduce_max>>},
    {"ReduceMean", 1, 2, reduction<mean>},
    {"ReduceMin", 1, 2, reduction<fold<Op::reduce_min>>},
    {"ReduceProd", 1, 2, reduction<fold<Op::reduce_product>>},
    {"ReduceSum", 1, 2, reduction<fold<Op::reduce_sum>, 13>},
    {"ReduceSumSquare", 1, 2, reduction<sum_of_squares>},
    {"TopK", 1, 2, top_k},
};

}  // namespace

Lowerings reduction_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
