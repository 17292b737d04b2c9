// Reductions and running folds.
#include <limits>

#include "import/common/elementary.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/reductions.h"
#include "import/common/scans.h"
#include "import/common/scatter.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

template <Value (*Fold)(Builder&, Value, const Ints&)>
void reduction(Operation& op) {
  const Ints axes = normalize_axes(op.integers(1, "list of axes"), op.input_rank());
  const Value folded = Fold(op, op.input(), axes);
  const bool keeps_axes = op.attributes.flag("keep_dims", false);
  op.give(keeps_axes ? folded : op.reshape(folded, without_axes(op.shape(folded), axes)), op.is_complex());
}

template <Op Reduction>
void lower_arg_extreme(Operation& op) {
  const Value x = op.dtype(op.input()) == DType::boolean ? op.cast(op.input(), DType::i32) : op.input();
  const Value first = arg_extreme(op, Reduction, x, op.axis(1, op.rank(x)));
  op.give(op.cast(first, op.real_type("output_type", DataType::int64)));
}

void cumsum(Operation& op) {
  op.give(cumulative_sum(op, op.input(), op.axis(1, op.input_rank()), op.attributes.flag("exclusive", false),
                         op.attributes.flag("reverse", false)),
          op.is_complex());
}

void give_scan(Operation& op, const Combiner& combine, double identity) {
  op.give(scan(op, op.input(), op.axis(1, op.input_rank()), combine, identity, op.attributes.flag("exclusive", false),
               op.attributes.flag("reverse", false)));
}

Value multiply(Builder& b, Value x, Value y) { return b.apply(Op::mul, {x, y}); }

constexpr Lowering kLowerings[] = {
    {"All", 2, reduction<fold<Op::reduce_min>>},
    {"Any", 2, reduction<fold<Op::reduce_max>>},
    {"ArgMax", 2, lower_arg_extreme<Op::reduce_max>},
    {"ArgMin", 2, lower_arg_extreme<Op::reduce_min>},
    {"Cumprod", 2, [](Operation& op) { give_scan(op, multiply, 1); }},
    {"Cumsum", 2, cumsum},
    {"Cumsum", 2, cumsum, Takes::complex},
    {"CumulativeLogsumexp", 2,
     [](Operation& op) { give_scan(op, log_of_sum_of_exps, -std::numeric_limits<double>::infinity()); }},
    {"EuclideanNorm", 2, reduction<euclidean_norm>},
    {"Max", 2, reduction<fold<Op::reduce_max>>},
    {"Mean", 2, reduction<mean>},
    {"Mean", 2, reduction<mean>, Takes::complex},
    {"Min", 2, reduction<fold<Op::reduce_min>>},
    {"Prod", 2, reduction<fold<Op::reduce_product>>},
    {"Sum", 2, reduction<fold<Op::reduce_sum>>},
    {"Sum", 2, reduction<fold<Op::reduce_sum>>, Takes::complex},
};

}  // namespace

Lowerings reduction_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
