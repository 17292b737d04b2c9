#include "import/common/reductions.h"

#include "import/common/elementary.h"

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"

namespace kiln {

Value mean(Builder& b, Value x, const Ints& axes) {
  if (is_float(b.dtype(x))) return fold<Op::mean>(b, x, axes);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * b.shape(x)[axis];
  const DType wide = b.dtype(x) == DType::u64 ? DType::u64 : DType::i64;
  const Value sums = fold<Op::reduce_sum>(b, b.cast(x, wide), axes);
  return b.cast(b.apply(Op::div, {sums, scalar_of(b, count, wide)}), b.dtype(x));
}

Value euclidean_norm(Builder& b, Value x, const Ints& axes) {
  const Value sums = fold<Op::reduce_sum>(b, square(b, x), axes);
  return b.cast(b.apply(Op::sqrt, {is_float(b.dtype(x)) ? sums : b.cast(sums, DType::f64)}), b.dtype(x));
}

Value log_sum_exp(Builder& b, Value x, const Ints& axes) {
  // The largest term is 1, and is kept out of the sum so that it does not drown the others.
  const Value peak = fold<Op::reduce_max>(b, x, axes);
  const Value is_peak = b.apply(Op::equal, {x, peak});
  const Value powers = b.apply(Op::exp, {b.apply(Op::sub, {x, peak})});
  const Value lesser = fold<Op::reduce_sum>(b, b.apply(Op::select, {is_peak, b.scalar(b.dtype(x), 0), powers}), axes);
  const Value ties = b.apply(Op::sub, fold<Op::reduce_sum>(b, b.cast(is_peak, b.dtype(x)), axes), 1);
  return b.apply(Op::add, {peak, log_one_plus(b, b.apply(Op::add, {lesser, ties}))});
}

Value precise_log_softmax(Builder& b, Value x, const Ints& axes) {
  const Value shifted = b.apply(Op::sub, {x, b.reduce(Op::reduce_max, x, axes)});
  return b.apply(Op::sub, {shifted, log_sum_exp(b, shifted, axes)});
}

Value smallest_first(Builder& b, Value x, Dim count) {
  const DType dtype = b.dtype(x);
  const Value reversed =
      is_float(dtype) ? b.apply(Op::select, {is_nan(b, x), b.scalar(dtype, lowest_of(dtype)), b.apply(Op::neg, {x})})
                      : complement(b, x);
  return b.emit_all(Op::top_k, {reversed}, CountAttrs{count})[1];
}

}  // namespace kiln
