#include "import/common/fixed_point.h"

#include <cmath>

namespace kiln {

FixedPoint to_fixed_point(double factor) {
  int shift = 0;
  int64_t multiplier = std::llround(std::ldexp(std::frexp(factor, &shift), 31));
  if (multiplier == int64_t{1} << 31) {
    multiplier /= 2;
    ++shift;
  }
  if (!(factor >= 0) || std::isinf(factor) || shift > 30) {
    unsupported("its scales make a factor of {:g}, which 32 bits cannot apply; quantise the model again", factor);
  }
  return shift < -31 ? FixedPoint{} : FixedPoint{static_cast<int32_t>(multiplier), shift};
}

Value rescale(Builder& b, Value x, std::span<const FixedPoint> factors, Rounding rounding) {
  const auto column = [&](int32_t FixedPoint::* member) {
    Ints values;
    for (const FixedPoint& factor : factors) values.push_back(factor.*member);
    return b.constant(Tensor::of_integers(DType::i32, values.size() == 1 ? Ints{} : Ints{std::ssize(values)}, values));
  };
  return b.apply(Op::rescale, {x, column(&FixedPoint::multiplier), column(&FixedPoint::shift)}, RescaleAttrs{rounding});
}

Value rescale(Builder& b, Value x, FixedPoint factor, Rounding rounding) {
  return rescale(b, x, {&factor, 1}, rounding);
}

Value round_half_away(Builder& b, Value x) {
  // Just under a half: a whole half would carry the largest number below 0.5 up to 1.
  const double almost_half = b.dtype(x) == DType::f64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.0F);
  const Value magnitude = b.apply(Op::floor, {b.apply(Op::add, b.apply(Op::abs, {x}), almost_half)});
  return b.apply(Op::select, {b.apply(Op::less, x, 0), b.apply(Op::neg, {magnitude}), magnitude});
}

}  // namespace kiln
