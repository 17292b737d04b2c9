#include "import/common/integer_layer_norm.h"

#include <algorithm>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/fixed_point_math.h"

namespace kiln {
namespace {

/// The mean and the normalised values carry this many bits after the point.
constexpr int kFractionBits = 10;
constexpr int64_t kUnit = int64_t{1} << kFractionBits;

}  // namespace

Value integer_layer_norm(Builder& b, Value x, const LayerNorm& norm, float weight_scale) {
  const auto with = [&](Op op, Value value, int64_t number) { return b.apply(op, value, static_cast<double>(number)); };
  const auto total = [&](Value value) { return b.reduce(Op::reduce_sum, b.cast(value, DType::i64), {1}); };
  const int64_t width = b.shape(x)[1].constant();

  const Value mean = with(Op::div, with(Op::mul, total(x), kUnit), width);
  const Value mean_square = with(Op::mul, total(square(b, x)), kUnit * kUnit / width);
  const Value variance = b.cast(
      with(Op::shift_right, b.apply(Op::sub, {mean_square, square(b, mean)}), int64_t{2} * kFractionBits), DType::i32);
  // A row without variance is given one that keeps the later products from overflowing.
  const double stand_in = std::clamp<double>(std::trunc(10000 * weight_scale), 1, INT32_MAX);
  const Factor factor = reciprocal_sqrt_factor(
      b, b.apply(Op::select, {with(Op::less, variance, 1), b.scalar(DType::i32, stand_in), variance}));

  const Value unit = rescale(b, b.apply(Op::sub, {with(Op::mul, x, kUnit), b.cast(mean, DType::i32)}), factor);
  const Value weighted = b.apply(Op::add, {b.apply(Op::mul, {unit, norm.weights}), norm.bias});
  const Value whole = rounding_shift_right(b, weighted, kFractionBits);
  return b.clamp(rescale(b, whole, to_fixed_point(4096.0 * weight_scale)), INT16_MIN, INT16_MAX);
}

}  // namespace kiln
