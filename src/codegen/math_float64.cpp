#include "codegen/math_float64.h"

#include <limits>
#include <numbers>
#include <ranges>
#include <vector>

namespace kiln::codegen::float64 {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 52;
constexpr int kExponentBias = 1023;
/// Adding this leaves the nearest integer in the low bits.
constexpr double kRounder = 0x1.8p52;
/// Constants in parts, of which all but the last are short enough to multiply exactly.
constexpr double kLn2Parts[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
constexpr double kPiParts[] = {0x1.921fb5p1, 0x1.110b46p-25, 0x1.1a62633145c07p-53};

Val bits_of(Val x) { return reinterpret(x, DType::i64); }
Val float_of(Val bits) { return reinterpret(bits, DType::f64); }

/// A power series that starts with 1, in which coefficient n is the one before it times `ratio(n)`.
Val series(Val x, int terms, double (*ratio)(double)) {
  std::vector<double> coefficients = {1};
  for (int n = 1; n < terms; ++n) coefficients.push_back(coefficients.back() * ratio(n));
  Val sum = x.like(0);
  for (const double coefficient : coefficients | std::views::reverse) sum = multiply_add(sum, x, x.like(coefficient));
  return sum;
}

/// e^x = 2 * half_scale * (1 + excess). Half of the power of two lets the largest results through.
struct SplitExponential {
  Val half_scale;
  Val excess;
};

SplitExponential split_exponential(Val x) {
  constexpr double kMagic = kRounder + kExponentBias - 1;
  const Val shifted = multiply_add(x, x.like(std::numbers::log2e), x.like(kMagic));
  Val r = x;
  for (const double part : kLn2Parts) r = multiply_add(shifted - kMagic, x.like(-part), r);
  return {float_of(bits_of(shifted) << kFractionBits), r * series(r, 14, [](double n) { return 1 / (n + 1); })};
}

}  // namespace

Val exp(Val x) {
  const auto [half_scale, excess] = split_exponential(min(max(x, -708.4), 709.8));
  return multiply_add(excess, x.like(2), x.like(2)) * half_scale;
}

Val log(Val x) {
  // x = m * 2^k with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh(s) with s = (m - 1) / (m + 1).
  const Val power = (bits_of(x) - bits_of(x.like(std::numbers::sqrt2 / 2))) >> kFractionBits;
  const Val m = float_of(bits_of(x) - (power << kFractionBits));
  const Val s = (m - 1) / (m + 1);
  Val finite = (s + s) * series(s * s, 11, [](double n) { return (2 * n - 1) / (2 * n + 1); });
  const Val k = convert(convert(power, DType::i32), DType::f64);
  for (const double part : kLn2Parts | std::views::reverse) finite = multiply_add(k, x.like(part), finite);
  const Val nan = x.like(std::numeric_limits<double>::quiet_NaN());
  const Val special = select(equal(x, 0), x.like(-kInfinity), select(x < 0, nan, x));
  return select((x.like(0) < x) & (x < kInfinity), finite, special);
}

Val shifted_sine(Val x, double offset) {
  const Val shifted = multiply_add(x, x.like(std::numbers::inv_pi), x.like(offset)) + kRounder;
  Val r = x;
  for (const double part : kPiParts) r = multiply_add(shifted - kRounder - offset, x.like(-part), r);
  r = min(max(r, -2), 2);  // Only arguments too large to reduce get here.
  const Val sine = r * series(r * r, 12, [](double n) { return -1 / (2 * n * (2 * n + 1)); });
  return float_of(bits_of(sine) ^ (bits_of(shifted) << 63));
}

Val tanh(Val x) {
  const auto [half_scale, excess] = split_exponential(min(max(x + x, -40), 40));
  const Val scale = half_scale + half_scale;
  const Val t = multiply_add(scale, excess, scale - 1);
  return t / (t + 2);
}

Val erf(Val x) {
  // This series has no negative terms, so nothing cancels. From 6 on, erf is 1 to a double.
  const Val a = min(max(x, -6), 6);
  const Val sum = a * series(a * a, 104, [](double n) { return 2 / (2 * n + 1); });
  const Val inner = min(max(sum * float64::exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi), -1), 1);
  return select(abs(a) < 6, inner, a / 6);
}

}  // namespace kiln::codegen::float64
