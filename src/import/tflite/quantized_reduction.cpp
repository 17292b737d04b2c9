#include <algorithm>
#include <bit>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/fixed_point_math.h"
#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/ops_reduction.h"
#include "import/tflite/quantized_elements.h"
#include "import/tflite/quantized_softmax.h"

namespace kiln::tflite {
namespace {

/// The division truncates, after as long a shift as keeps the multiplier in range.
FixedPoint divided(FixedPoint factor, int64_t count) {
  const int shift =
      std::min({static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1, 32, 31 + factor.shift});
  return {static_cast<int32_t>((int64_t{factor.multiplier} << shift) / count), factor.shift - shift};
}

/// The same for a count that only the run knows, which is a positive int64.
Factor divided(Builder& b, FixedPoint factor, Value count) {
  const Value top_bit = b.apply(Op::sub, {b.scalar(DType::i64, 63), b.apply(Op::leading_zeros, {count})});
  const Value shift = b.apply(Op::min, top_bit, std::min(32, 31 + factor.shift));
  const Value multiplier =
      b.apply(Op::div, {b.apply(Op::shift_left, {b.scalar(DType::i64, factor.multiplier), shift}), count});
  return {b.cast(multiplier, DType::i32),
          b.cast(b.apply(Op::sub, {b.scalar(DType::i64, factor.shift), shift}), DType::i32)};
}

Value averaged(Builder& b, Value sums, FixedPoint factor, Dim count) {
  if (count.is_constant()) return rescale(b, sums, divided(factor, count.constant()));
  return rescale(b, sums, divided(b, factor, scalar_of(b, max(count, 1), DType::i64)));
}

template <bool Averages>
void sum(Operator& op) {
  const ReducedAxes reduced(op);
  const Affine output = narrow_output(op);
  const double factor = double{narrow_input(op).scale} / output.scale;
  const Value sums = op.reduce(Op::reduce_sum, centred_input(op), reduced.axes);
  if (reduced.count == 0) {
    reduced.set_output(op.cast(sums, output.dtype));
    return;
  }
  const Value scaled =
      Averages ? averaged(op, sums, to_fixed_point(factor), reduced.count) : scale_by(op, sums, factor);
  Value results = stored(op, scaled, output);
  if (!always_at_most(1, reduced.count)) {
    const Value is_empty = op.apply(Op::equal, scalar_of(op, reduced.count, DType::i64), 0);
    results = op.apply(Op::select, {is_empty, op.scalar(output.dtype, 0), results});
  }
  reduced.set_output(results);
}

/// Each partial product is rounded, so the factors are taken one by one, in the order in which they are stored.
void product(Operator& op) {
  constexpr int64_t kMostFactors = 1024;
  const ReducedAxes reduced(op);
  const int64_t count = reduced.count.constant();
  if (count < 1 || count > kMostFactors)
    unsupported("a quantised product takes 1 to {} factors, not {}; leave it in float", kMostFactors, count);
  const Affine output = narrow_output(op);
  const FixedPoint factor =
      to_fixed_point(narrow_input(op).scale / std::pow(double{output.scale}, 1 / static_cast<double>(count)));
  const auto scaled = [&](Value x) { return rescale_wide(op, x, {&factor, 1}); };

  Ints order = iota(op.rank(op.input()));
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::binary_search(reduced.axes, axis); });
  const Dim results = element_count(reduced.kept_shape);
  const Value rows = op.reshape(op.transpose(centred_input(op), order), {reduced.count, results});
  const auto wide = [&](Value value) { return op.cast(value, DType::i64); };
  Value partial = op.slice(rows, 0, 0, 1);
  for (int64_t i = 1; i < count; ++i)
    partial = scaled(op.apply(Op::mul, {wide(partial), wide(op.slice(rows, 0, i, 1))}));
  reduced.set_output(stored(op, scaled(wide(partial)), output));
}

void l2_normalization(Operator& op) {
  constexpr int kFractionBits = 7;
  const Affine output = narrow_output(op);
  require_bytes(narrow_input(op));
  require_output(op, 1.0F / (1 << kFractionBits), output.dtype == DType::u8 ? 128 : 0);
  Value x = centred_input(op);
  Factor factor =
      reciprocal_sqrt_factor(op, op.reduce(Op::reduce_sum, square(op, x), {normalize_axis(-1, op.rank(x))}));
  // The two types round differently.
  if (output.dtype == DType::u8) {
    x = op.apply(Op::shift_left, x, kFractionBits);
  } else {
    factor.shift = op.apply(Op::add, factor.shift, kFractionBits);
  }
  op.set_output(stored(op, rescale(op, x, factor), output, activation_range(op, 0)));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"L2_NORMALIZATION", 1, l2_norm, l2_normalization, Takes::quantized},
    {"LOG_SOFTMAX", 1, none, lower_quantized_log_softmax, Takes::quantized},
    {"MEAN", 2, reducer, sum<true>, Takes::quantized},
    {"REDUCE_PROD", 2, reducer, product, Takes::quantized},
    {"SOFTMAX", 1, softmax, lower_quantized_softmax, Takes::quantized},
    {"SUM", 2, reducer, sum<false>, Takes::quantized},
};

}  // namespace

Lowerings quantized_reduction_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
