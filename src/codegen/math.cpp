// Polynomials are minimax fits for relative error over the stated range, lowest power first.
#include "codegen/math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "codegen/math_float64.h"

namespace kiln::codegen {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;

/// ln 2 in two parts; the first has so few bits that multiplying it by an exponent is exact.
constexpr double kLn2High = 0x1.62ep-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Val polynomial(Val x, std::initializer_list<double> coefficients) {
  Val sum = x.like(*std::rbegin(coefficients));
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1)) {
    sum = multiply_add(sum, x, x.like(coefficient));
  }
  return sum;
}

Val bits_of(Val x) { return reinterpret(x, DType::i32); }
Val float_of(Val bits) { return reinterpret(bits, DType::f32); }

Val with_sign_of(Val magnitude, Val x) {
  const DType bits = x.dtype == DType::f64 ? DType::i64 : DType::i32;
  return reinterpret(reinterpret(abs(magnitude), bits) | (reinterpret(x, bits) & reinterpret(x.like(-0.0), bits)),
                     x.dtype);
}

/// e^x = scale * 2^-shift * (1 + excess).
struct SplitExponential {
  Val scale;
  Val excess;
};

/// The power of two, x / ln 2 + shift, must be one that a float's exponent can hold.
SplitExponential split_exponential(Val x, int shift) {
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits, and here the exponent's bias with it.
  const double magic = 0x1.8p23 + kExponentBias + shift;
  const Val shifted = multiply_add(x, x.like(std::numbers::log2e), x.like(magic));
  const Val power = shifted - magic;
  const Val r = multiply_add(power, x.like(-kLn2Low), multiply_add(power, x.like(-kLn2High), x));
  // (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
  const Val tail = polynomial(r, {0.500000006, 0.16666543, 0.0416662822, 0.0083665773, 0.00139464391});
  return {float_of(bits_of(shifted) << kFractionBits), multiply_add(tail, r * r, r)};
}

/// e^x - 1, accurate near 0. Needs |x| < 87.
Val expm1(Val x) {
  const auto [scale, excess] = split_exponential(x, 0);
  return multiply_add(scale, excess, scale - 1);
}

/// sin(x + offset * pi), for an offset of 0 or 1/2. Reducing in double keeps large arguments accurate.
Val shifted_sine(Val x, double offset) {
  if (x.dtype == DType::f64) return float64::shifted_sine(x, offset);
  constexpr double kMagic = 0x1.8p52;
  constexpr double kPiHigh = 0x1.921fb5p1;
  constexpr double kPiLow = 0x1.110b4611a6263p-25;
  const Val wide = convert(x, DType::f64);
  const Val shifted = multiply_add(wide, wide.like(std::numbers::inv_pi), wide.like(offset)) + kMagic;
  const Val turns = shifted - kMagic - offset;
  const Val rest = multiply_add(turns, wide.like(-kPiLow), multiply_add(turns, wide.like(-kPiHigh), wide));
  const Val r = min(max(convert(rest, DType::f32), -std::numbers::pi / 2), std::numbers::pi / 2);
  // (sin(r) / r - 1) / r^2 in powers of r^2, for |r| <= pi / 2.
  const Val tail = polynomial(r * r, {-0.166666605, 0.00833308817, -0.000198111127, 2.60893264e-06});
  const Val odd_turns = convert(reinterpret(shifted, DType::i64), DType::i32) << 31;
  return float_of(bits_of(multiply_add(tail * r, r * r, r)) ^ odd_turns);
}

}  // namespace

Val round_to_integer(Op op, Val x) {
  const Target& target = x.emitter->target();
  if (target.arch == Arch::aarch64 || target.has("sse4.1")) return x.emitter->unary(op, x);
  // From here on every number is whole, so adding this much rounds the fraction away.
  const double whole = x.dtype == DType::f64 ? 0x1p52 : 0x1p23;
  const Val nearest = abs(x) + whole - whole;
  Val result = select(abs(x) < whole, select(x < 0, -nearest, nearest), x);
  if (op == Op::floor) result = select(x < result, result - 1, result);
  if (op == Op::ceil) result = select(result < x, result + 1, result);
  return result;
}

Val exp(Val x) {
  if (x.dtype == DType::f64) return float64::exp(x);
  // Building half of the power of two lets the largest results through, and overflows exactly when it should.
  const auto [half_scale, excess] = split_exponential(min(max(x, -87.5), 88.8), -1);
  return multiply_add(excess, x.like(2), x.like(2)) * half_scale;
}

Val log(Val x) {
  if (x.dtype == DType::f64) return float64::log(x);
  // x = m * 2^k with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh(s) with s = (m - 1) / (m + 1).
  const Val power = (bits_of(x) - bits_of(x.like(std::numbers::sqrt2 / 2))) >> kFractionBits;
  const Val m = float_of(bits_of(x) - (power << kFractionBits));
  const Val s = (m - 1) / (m + 1);
  const Val log_m = s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Val k = convert(power, DType::f32);
  const Val finite = multiply_add(k, x.like(kLn2High), multiply_add(k, x.like(kLn2Low), log_m));
  const Val special = select(equal(x, 0), x.like(-kInfinity), select(x < 0, x.like(kNan), x));
  return select((x.like(0) < x) & (x < kInfinity), finite, special);
}

Val pow(Val x, Val y) {
  const auto is_whole = [](Val value) { return equal(round_to_integer(Op::round, value), value); };
  const Val magnitude = select(equal(y, 0) | equal(abs(x), 1), x.like(1), exp(y * log(abs(x))));
  const Val if_whole = select(is_whole(y * 0.5), magnitude, with_sign_of(magnitude, x));
  return select(is_whole(y), if_whole, select((x < 0) & (x.like(-kInfinity) < x), x.like(kNan), magnitude));
}

Val sin(Val x) { return shifted_sine(x, 0); }
Val cos(Val x) { return shifted_sine(x, 0.5); }

Val tanh(Val x) {
  if (x.dtype == DType::f64) return float64::tanh(x);
  const Val t = expm1(min(max(x + x, -20), 20));
  return t / (t + 2);
}

Val sigmoid(Val x) { return x.like(1) / (exp(-x) + 1); }

Val erf(Val x) {
  if (x.dtype == DType::f64) return float64::erf(x);
  // log(erfc(a)) / a for a in [0, 4]. From there on, erf is 1 to a float.
  const Val a = min(abs(x), 4);
  return with_sign_of(expm1(a * polynomial(a, {-1.12837921, -0.636616497, -0.102814411, 0.0193217164, -0.000205716562,
                                               -0.00125174629, 0.000381000531, -4.07079122e-05})),
                      x);
}

}  // namespace kiln::codegen
