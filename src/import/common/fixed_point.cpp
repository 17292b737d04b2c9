#include "import/common/fixed_point.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

[[noreturn]] void refuse_factor(double factor) {
  unsupported("its scales make a factor of {:g}, which 32 bits cannot apply; quantise the model again", factor);
}

/// A constant with `part(factor)` for each channel.
Value column(Builder& b, DType dtype, std::span<const FixedPoint> factors, const auto& part) {
  std::vector<double> values(factors.size());
  std::ranges::transform(factors, values.begin(), part);
  return per_channel_constant(b, dtype, values);
}

/// A whole half would carry the largest number below 0.5 up to 1.
double almost_half(DType dtype) { return dtype == DType::f64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.0F); }

}  // namespace

FixedPoint to_fixed_point(double factor) {
  int shift = 0;
  int64_t multiplier = std::llround(std::ldexp(std::frexp(factor, &shift), 31));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++shift;
  }
  if (!(factor >= 0) || std::isinf(factor) || shift > 30) refuse_factor(factor);
  return shift < -31 ? FixedPoint{} : FixedPoint{static_cast<int32_t>(multiplier), shift};
}

Value per_channel_constant(Builder& b, DType dtype, const std::vector<double>& values) {
  const bool is_uniform = !values.empty() && std::ranges::count(values, values[0]) == std::ssize(values);
  return is_uniform ? b.scalar(dtype, values[0]) : b.constant(Tensor::of_reals(dtype, {std::ssize(values)}, values));
}

Value rescale(Builder& b, Value x, std::span<const FixedPoint> factors, Rounding rounding) {
  const Value multipliers = column(b, DType::i32, factors, [](FixedPoint factor) { return factor.multiplier; });
  const Value shifts = column(b, DType::i32, factors, [](FixedPoint factor) { return factor.shift; });
  return b.apply(Op::rescale, {x, multipliers, shifts}, RescaleAttrs{rounding});
}

Value rescale(Builder& b, Value x, FixedPoint factor, Rounding rounding) {
  return rescale(b, x, {&factor, 1}, rounding);
}

Value rescale_wide(Builder& b, Value x, std::span<const FixedPoint> factors) {
  constexpr int kBits = 15;
  for (const auto [multiplier, shift] : factors) {
    if (shift >= kBits) refuse_factor(std::ldexp(multiplier, shift - 31));
  }
  const Value multipliers = column(b, DType::i64, factors, [](FixedPoint factor) {
    return std::min(std::round(std::ldexp(factor.multiplier, kBits - 31)), (1 << kBits) - 1.0);
  });
  const Value halves =
      column(b, DType::i64, factors, [](FixedPoint factor) { return std::ldexp(0.5, kBits - factor.shift); });
  const Value dropped = column(b, DType::i64, factors, [](FixedPoint factor) { return kBits - factor.shift; });
  const Value rounded = b.apply(Op::add, {b.apply(Op::mul, {x, multipliers}), halves});
  return b.cast(b.apply(Op::shift_right, {rounded, dropped}), DType::i32);
}

Value round_half_away(Builder& b, Value x) {
  const Value magnitude = b.apply(Op::floor, {b.apply(Op::add, b.apply(Op::abs, {x}), almost_half(b.dtype(x)))});
  return b.apply(Op::select, {b.apply(Op::less, x, 0), b.apply(Op::neg, {magnitude}), magnitude});
}

Value round_to(Builder& b, Value x, DType integer) {
  return b.cast(away_from_zero(b, x, almost_half(b.dtype(x))), integer);
}

Value away_from_zero(Builder& b, Value x, double distance) {
  const Values choice = {b.apply(Op::less, x, 0), b.scalar(b.dtype(x), -distance), b.scalar(b.dtype(x), distance)};
  return b.apply(Op::add, {x, b.apply(Op::select, choice)});
}

}  // namespace kiln
