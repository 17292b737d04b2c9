#include "import/common/fixed_point_math.h"

#include <cmath>
#include <numbers>

namespace kiln {
namespace {

/// An int32 value with its builder, so that formulas read as formulas.
struct Raw {
  Builder* builder;
  Value value;

  Raw apply(Op op) const { return {builder, builder->apply(op, {value})}; }
  Raw apply(Op op, Raw other) const { return {builder, builder->apply(op, {value, other.value})}; }
  Raw whole(int64_t number) const { return {builder, builder->scalar(DType::i32, static_cast<double>(number))}; }
  Raw fixed(double real, int integer_bits) const { return whole(std::llround(std::ldexp(real, 31 - integer_bits))); }

  Raw operator+(Raw other) const { return apply(Op::add, other); }
  Raw operator-(Raw other) const { return apply(Op::sub, other); }
  Raw operator+(int64_t number) const { return *this + whole(number); }
  Raw operator-(int64_t number) const { return *this - whole(number); }
  Raw operator&(int64_t mask) const { return apply(Op::bit_and, whole(mask)); }
  Raw operator<<(Raw bits) const { return apply(Op::shift_left, bits); }
  Raw operator<<(int bits) const { return *this << whole(bits); }
  Raw operator>>(int bits) const { return apply(Op::shift_right, whole(bits)); }
  Raw operator<(int64_t number) const { return apply(Op::less, whole(number)); }

  /// The rounded high half of the doubled product, so Qm * Qn is Q(m + n). The right side must not be negative.
  Raw operator*(Raw other) const {
    return {builder, builder->apply(Op::rescale, {value, other.value, whole(0).value}, RescaleAttrs{Rounding::once})};
  }
};

Raw select(Raw condition, Raw if_true, Raw if_false) {
  return {condition.builder, condition.builder->apply(Op::select, {condition.value, if_true.value, if_false.value})};
}

Raw squared(Raw x) {
  const Raw magnitude = x.apply(Op::abs);
  return magnitude * magnitude;
}

Raw rounding_shift(Raw x, int bits) {
  if (bits == 0) return x;
  // A negative number adds one less than a half to its remainder, which sends its ties downward.
  const int64_t half = int64_t{1} << (bits - 1);
  return (x >> bits) + (((x & (2 * half - 1)) + (x >> 31) + half) >> bits);
}

Raw saturating_shift_left(Raw x, Raw bits) {
  Builder& b = *x.builder;
  const Value wide = b.apply(Op::shift_left, {b.cast(x.value, DType::i64), b.cast(bits.value, DType::i64)});
  return {&b, b.cast(b.clamp(wide, INT32_MIN, INT32_MAX), DType::i32)};
}

Raw saturating_shift_left(Raw x, int bits) { return saturating_shift_left(x, x.whole(bits)); }

/// e^x for x in [-1/4, 0), all in Q0: four terms of the series about -1/8.
Raw exp_of_small_negative(Raw x) {
  const Raw centre = x.fixed(std::exp(-0.125), 0);
  const Raw d = x + x.fixed(0.125, 0);
  const Raw d2 = squared(d);
  const Raw d3 = d * d2;
  const Raw quarter_d4 = rounding_shift(d2 * d2, 2);
  const Raw higher_terms = rounding_shift((quarter_d4 + d3) * x.fixed(1.0 / 3, 0) + d2, 1);
  return centre + (d + higher_terms) * centre;
}

/// 1 / (1 + x) for x in [0, 1), all in Q0: three steps of Newton's method in Q2.
Raw reciprocal_of_one_plus(Raw x) {
  const Raw half_divisor = (x >> 1) + x.fixed(0.5, 0);
  Raw estimate = x.fixed(-32.0 / 17, 2) * half_divisor + x.fixed(48.0 / 17, 2);
  for (int step = 0; step < 3; ++step) {
    const Raw error = x.fixed(1, 2) - half_divisor * estimate;
    estimate = estimate + saturating_shift_left(error * estimate, 2);
  }
  return saturating_shift_left(estimate, 1);
}

/// log(r * 2^(1/4)) in Q6, for r in [sqrt(1/2), 1) in Q0: a rational approximation.
Raw log_near_one(Raw r) {
  const double root = std::pow(2.0, 0.25);
  const Raw centre = r.fixed(1 / root, 0);
  const Raw p = centre + ((r - centre + 1) >> 1);
  const Raw q = (r - centre) << 1;
  const Raw q2 = squared(q);
  const Raw numerator = q * r + q * q2 * r.fixed(11 * root / 240, 0);
  const Raw slope = r.fixed(2 / root - root, 0) + q + q2 * r.fixed(root / 20, 0);
  return rounding_shift(numerator, 6) * reciprocal_of_one_plus(slope * p + q * r.fixed(root / 4, 0));
}

}  // namespace

Value rescale(Builder& b, Value x, Factor factor) {
  const Raw shift{&b, factor.shift};
  const Raw multiplier = select(shift < -31, shift.whole(0), {&b, factor.multiplier});
  return b.apply(Op::rescale, {x, multiplier.value, b.clamp(factor.shift, -31, 30)}, RescaleAttrs{Rounding::twice});
}

Value scale_by(Builder& b, Value x, double factor) {
  if (factor < 0) x = b.apply(Op::neg, {x});
  return std::abs(factor) == 1 ? x : rescale(b, x, to_fixed_point(std::abs(factor)));
}

Value rounding_shift_right(Builder& b, Value x, int bits) { return rounding_shift({&b, x}, bits).value; }

Value exp_of_negative(Builder& b, Value x) {
  constexpr int kFractionalBits = 26;
  constexpr int64_t kQuarter = int64_t{1} << (kFractionalBits - 2);
  const Raw argument{&b, x};
  const Raw small_part = (argument & (kQuarter - 1)) - kQuarter;
  const Raw quarters = small_part - argument;
  Raw result = exp_of_small_negative(small_part << 5);
  for (int power = -2; power < 5; ++power) {
    const Raw lacks_power = (quarters & (int64_t{1} << (kFractionalBits + power))) < 1;
    result = select(lacks_power, result, result * result.fixed(std::exp(-std::ldexp(1.0, power)), 0));
  }
  return select(argument < 0, result, result.whole(INT32_MAX)).value;
}

Value log_of_at_least_one(Builder& b, Value x) {
  constexpr int kIntegerBits = 12;
  const Raw z{&b, x};
  const Raw root_half = z.fixed(std::sqrt(0.5), 0);
  const auto in_q6 = [&](Raw whole, double fraction) { return (whole << 25) + z.fixed(fraction, 6); };

  // Write z as r * 2^(n / 2), once for an odd n and once for an even n. The r that is out of range saturates.
  const Raw zeros = z.apply(Op::leading_zeros);
  const Raw odd_r = saturating_shift_left((z << (zeros - 1)) * root_half, 1);
  const Raw odd_power = in_q6(z.whole(kIntegerBits) - zeros, 0.25);
  const Raw headroom = (z * root_half).apply(Op::leading_zeros) - 1;
  const Raw even_r = saturating_shift_left(z, headroom);
  const Raw even_power = in_q6(z.whole(kIntegerBits) - headroom, -0.25);

  const Raw log_of_power = odd_power.apply(Op::max, even_power) * z.fixed(std::numbers::ln2, 0);
  return saturating_shift_left(log_of_power + log_near_one(odd_r.apply(Op::min, even_r)), 1).value;
}

Factor reciprocal_factor(Builder& b, Value x, int integer_bits) {
  const Raw divisor{&b, x};
  const Raw zeros = divisor.apply(Op::leading_zeros);
  return {reciprocal_of_one_plus((divisor << zeros) & INT32_MAX).value, (zeros - integer_bits).value};
}

Factor reciprocal_sqrt_factor(Builder& b, Value x) {
  const Raw square{&b, x};
  // A power of 4 brings the argument into [1/4, 1) in Q3, where five steps of Newton's method from 1 suffice.
  const Raw pairs = (square.apply(Op::leading_zeros) - 1) >> 1;
  const Raw half_argument = rounding_shift((square << (pairs << 1)) >> 3, 1);
  Raw estimate = square.fixed(1, 3);
  for (int step = 0; step < 5; ++step) {
    const Raw cube = saturating_shift_left(estimate * estimate * estimate, 6);
    estimate = saturating_shift_left(estimate * square.fixed(1.5, 3) - half_argument * cube, 3);
  }
  const Raw zero = square.whole(0);
  const Raw shift = pairs - 12;
  const Raw multiplier = (estimate * square.fixed(std::sqrt(0.5), 0)) << shift.apply(Op::max, zero);
  const Raw is_one = square < 2;
  return {select(is_one, square.whole(INT32_MAX), multiplier).value, shift.apply(Op::min, zero).value};
}

}  // namespace kiln
