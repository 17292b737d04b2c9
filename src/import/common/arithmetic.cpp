#include "import/common/arithmetic.h"

#include <algorithm>

namespace kiln {

Value logical_not(Builder& b, Value x) { return b.apply(Op::equal, x, 0); }

Value sign(Builder& b, Value x) {
  const Value zero = b.scalar(b.dtype(x), 0);
  const auto count = [&](Value low, Value high) { return b.cast(b.apply(Op::less, {low, high}), b.dtype(x)); };
  return b.apply(Op::sub, {count(zero, x), count(x, zero)});
}

Value square(Builder& b, Value x) { return b.apply(Op::mul, {x, x}); }

Value reciprocal_sqrt(Builder& b, Value x) {
  return b.apply(Op::div, {b.scalar(b.dtype(x), 1), b.apply(Op::sqrt, {x})});
}

Value floor_divide(Builder& b, Value x, Value y) {
  const Value quotient = b.apply(Op::div, {x, y});
  if (is_float(b.dtype(x))) return b.apply(Op::floor, {quotient});
  // Truncation went the wrong way if the remainder's sign is against the divisor's.
  const Value remainder = b.apply(Op::sub, {x, b.apply(Op::mul, {quotient, y})});
  const Value too_high = b.apply(Op::less, b.apply(Op::mul, {sign(b, remainder), sign(b, y)}), 0);
  return b.apply(Op::sub, {quotient, b.cast(too_high, b.dtype(x))});
}

Value floor_modulo(Builder& b, Value x, Value y) {
  return b.apply(Op::sub, {x, b.apply(Op::mul, {floor_divide(b, x, y), y})});
}

Value matmul(Builder& b, Value lhs, Value rhs, bool transposed_lhs, bool transposed_rhs) {
  require(std::min(b.rank(lhs), b.rank(rhs)) >= 2, "the factors must have at least 2 axes");
  const int64_t rank = std::max(b.rank(lhs), b.rank(rhs));
  Ints order = iota(rank);
  if (transposed_lhs) std::swap(order[rank - 2], order[rank - 1]);
  return b.emit(Op::matmul, {b.transpose(b.with_rank(lhs, rank), order), b.with_rank(rhs, rank)},
                MatMulAttrs{transposed_rhs});
}

}  // namespace kiln
