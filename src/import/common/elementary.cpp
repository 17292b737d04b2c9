#include "import/common/elementary.h"

#include <numbers>

#include "import/common/arithmetic.h"

namespace kiln {
namespace {

/// Beyond it, the 1 in x^2 + 1 makes no difference, and the square may overflow.
constexpr double kLarge = 1e9;

Value subtract_from(Builder& b, double minuend, Value x) {
  return b.apply(Op::sub, {b.scalar(b.dtype(x), minuend), x});
}

/// `magnitude`, negated where x is negative.
Value odd(Builder& b, Value x, Value magnitude) {
  return b.apply(Op::select, {b.apply(Op::less, x, 0), b.apply(Op::neg, {magnitude}), magnitude});
}

/// sqrt(1 - x^2), as a product whose factors are exact near 1 and -1.
Value other_leg(Builder& b, Value x) {
  return b.apply(Op::sqrt, {b.apply(Op::mul, {subtract_from(b, 1, x), b.apply(Op::add, x, 1)})});
}

/// exp(x) / 2, which is finite for a little longer than exp(x) is.
Value half_exp(Builder& b, Value x) {
  const Value root = b.apply(Op::exp, {b.apply(Op::mul, x, 0.5)});
  return b.apply(Op::mul, {b.apply(Op::mul, root, 0.5), root});
}

/// log(1 + excess), or log(2 x) for a large x.
Value area(Builder& b, Value x, Value excess) {
  const Value asymptote = b.apply(Op::add, b.apply(Op::log, {x}), std::numbers::ln2);
  return b.apply(Op::select, {b.apply(Op::less, x, kLarge), log_one_plus(b, excess), asymptote});
}

}  // namespace

Value log_one_plus(Builder& b, Value x) {
  // Near 0 it is 2 atanh(s) with s = x / (2 + x), whose series needs no sum with 1.
  const Value s = b.apply(Op::div, {x, b.apply(Op::add, x, 2)});
  const Value series = b.apply(Op::mul, {s, polynomial(b, square(b, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9})});
  const Value is_small = b.apply(Op::less, b.apply(Op::abs, {x}), b.dtype(x) == DType::f64 ? 0.05 : 0.3);
  return b.apply(Op::select, {is_small, series, b.apply(Op::log, {b.apply(Op::add, x, 1)})});
}

Value exp_minus_one(Builder& b, Value x) {
  const Value t = b.apply(Op::tanh, {b.apply(Op::mul, x, 0.5)});
  const Value near_zero = b.apply(Op::div, {b.apply(Op::add, {t, t}), subtract_from(b, 1, t)});
  return b.apply(Op::select, {b.apply(Op::less, x, 0.5), near_zero, b.apply(Op::sub, b.apply(Op::exp, {x}), 1)});
}

Value softplus(Builder& b, Value x) {
  const Value decay = b.apply(Op::exp, {b.apply(Op::neg, {b.apply(Op::abs, {x})})});
  return b.apply(Op::add, {b.apply(Op::max, x, 0), log_one_plus(b, decay)});
}

Value complementary_erf(Builder& b, Value x) {
  // In the tail, where the difference would cancel, Laplace's continued fraction converges quickly.
  constexpr int kTerms = 24;
  constexpr double kTail = 1.5;
  const Value far = b.clamp(x, kTail, kLarge);
  Value fraction = far;
  for (int term = kTerms; term > 0; --term)
    fraction = b.apply(Op::add, {far, b.apply(Op::div, {b.scalar(b.dtype(x), term / 2.0), fraction})});
  const Value bell = b.apply(Op::mul, b.apply(Op::exp, {b.apply(Op::neg, {square(b, far)})}), std::numbers::inv_sqrtpi);
  return b.apply(Op::select, {b.apply(Op::less, x, kTail), subtract_from(b, 1, b.apply(Op::erf, {x})),
                              b.apply(Op::div, {bell, fraction})});
}

Value tangent(Builder& b, Value x) { return b.apply(Op::div, {b.apply(Op::sin, {x}), b.apply(Op::cos, {x})}); }

Value arc_sine(Builder& b, Value x) { return arc_tangent(b, x, other_leg(b, x)); }

Value arc_cosine(Builder& b, Value x) { return arc_tangent(b, other_leg(b, x), x); }

Value hyperbolic_sine(Builder& b, Value x) {
  return b.apply(Op::mul, {b.apply(Op::tanh, {x}), hyperbolic_cosine(b, x)});
}

Value hyperbolic_cosine(Builder& b, Value x) {
  const Value rising = half_exp(b, b.apply(Op::abs, {x}));
  return b.apply(Op::add, {rising, b.apply(Op::div, {b.scalar(b.dtype(x), 0.25), rising})});
}

Value area_sine(Builder& b, Value x) {
  const Value size = b.apply(Op::abs, {x});
  const Value squared = square(b, x);
  const Value root = b.apply(Op::sqrt, {b.apply(Op::add, squared, 1)});
  return odd(b, x, area(b, size, b.apply(Op::add, {size, b.apply(Op::div, {squared, b.apply(Op::add, root, 1)})})));
}

Value area_cosine(Builder& b, Value x) {
  const Value above_one = b.apply(Op::sub, x, 1);
  const Value root = b.apply(Op::mul, {b.apply(Op::sqrt, {above_one}), b.apply(Op::sqrt, {b.apply(Op::add, x, 1)})});
  return area(b, x, b.apply(Op::add, {above_one, root}));
}

Value area_tangent(Builder& b, Value x) {
  const Value size = b.apply(Op::abs, {x});
  const Value ratio = b.apply(Op::div, {b.apply(Op::add, {size, size}), subtract_from(b, 1, size)});
  return odd(b, x, b.apply(Op::mul, log_one_plus(b, ratio), 0.5));
}

Value log_of_sum_of_exps(Builder& b, Value x, Value y) {
  const Value high = b.apply(Op::max, {x, y});
  const Value low = b.apply(Op::min, {x, y});
  // Equal infinities have no difference.
  const Value gap =
      b.apply(Op::select, {b.apply(Op::equal, {x, y}), b.scalar(b.dtype(x), 0), b.apply(Op::sub, {low, high})});
  return b.apply(Op::add, {high, softplus(b, gap)});
}

Value softsign(Builder& b, Value x) { return b.apply(Op::div, {x, b.apply(Op::add, b.apply(Op::abs, {x}), 1)}); }

}  // namespace kiln
