#include "import/tflite/quantized_softmax.h"

#include <algorithm>
#include <cmath>

#include "import/common/fixed_point_math.h"
#include "import/common/geometry.h"
#include "import/common/tables.h"
#include "import/tflite/quantized_elements.h"

namespace kiln::tflite {
namespace {

constexpr int kExponentFractionBits = 26;  // Exponents are Q5,
constexpr int kSumIntegerBits = 12;        // and their powers add up in Q12.

Value reduce_rows(Builder& b, Op op, Value x) { return b.reduce(op, x, {normalize_axis(-1, b.rank(x))}); }

/// Saturates, where a row is long enough for terms of up to `largest_term` to overflow.
Value sum_rows(Builder& b, Value terms, int64_t largest_term) {
  if (always_at_most(b.shape(terms).back(), INT32_MAX / largest_term)) return reduce_rows(b, Op::reduce_sum, terms);
  // The terms' high and low parts have sums of their own, which keeps to the int32 that accelerators have.
  constexpr int kLowBits = 10;
  constexpr int64_t kLowMask = (1 << kLowBits) - 1;
  if (!always_at_most(b.shape(terms).back(), INT32_MAX / (2 * std::max(kLowMask, largest_term >> kLowBits))))
    return b.cast(b.clamp(reduce_rows(b, Op::reduce_sum, b.cast(terms, DType::i64)), 0, INT32_MAX), DType::i32);
  const Value low = reduce_rows(b, Op::reduce_sum, b.apply(Op::bit_and, terms, kLowMask));
  const Value high = b.apply(Op::add, {reduce_rows(b, Op::reduce_sum, b.apply(Op::shift_right, terms, kLowBits)),
                                       b.apply(Op::shift_right, low, kLowBits)});
  const Value whole =
      b.apply(Op::bit_or, {b.apply(Op::shift_left, high, kLowBits), b.apply(Op::bit_and, low, kLowMask)});
  return b.apply(Op::select,
                 {b.apply(Op::less_equal, high, INT32_MAX >> kLowBits), whole, b.scalar(DType::i32, INT32_MAX)});
}

/// The rows of an 8-bit tensor. All that matters of an element is its distance below the largest of its row.
class ByteRows {
 public:
  ByteRows(Operator& op, double beta) : builder_(op) {
    const double step = std::ldexp(beta * narrow_input(op).scale, kExponentFractionBits);
    require(step > 1, "its beta of {} is too small for the scale of its input", beta);
    // One step of 16 already leaves nothing of all but the largest elements.
    step_ = to_fixed_point(std::min(step, std::ldexp(16.0, kExponentFractionBits) - 1));
    const Value x = op.input();
    distances_ = op.cast(op.apply(Op::sub, {reduce_rows(op, Op::reduce_max, x), x}), DType::u8);
  }

  /// In Q5, and at least -16.
  Value exponents() const {
    constexpr double kLowest = -(16 << kExponentFractionBits);
    return map(kLowest, [](Builder& b, Value exponent) { return b.apply(Op::max, exponent, kLowest); });
  }

  /// In Q0.
  Value powers() const { return map(0, exp_of_negative); }

  Value sum(Value powers) const {
    return sum_rows(builder_, rounding_shift_right(builder_, powers, kSumIntegerBits), 1 << (31 - kSumIntegerBits));
  }

 private:
  /// A function of each exponent, or `far` where the exponent might not fit Q5.
  Value map(double far, Value (*function)(Builder&, Value)) const {
    const int32_t radius = (31 << kExponentFractionBits) >> step_.shift;
    return tabulate(builder_, distances_, [&](Builder& b, Value byte) {
      const Value distance = b.cast(byte, DType::i32);
      const Value near = function(b, rescale(b, b.apply(Op::neg, {distance}), step_));
      return b.apply(Op::select, {b.apply(Op::less_equal, distance, radius), near, b.scalar(DType::i32, far)});
    });
  }

  Builder& builder_;
  FixedPoint step_;
  Value distances_{};
};

Value softmax_of_bytes(Operator& op, double beta) {
  Affine output = affine_of(op.output_info());
  require(size_of(output.dtype) <= 2, "its output must have 8 or 16 bits");
  // LiteRT fills the output's type from its lowest value up, whatever the tensor says.
  output.zero_point = full_range(output.dtype).low;
  if (output.dtype == DType::i8) require_output(op, 1.0F / 256, output.zero_point);

  const ByteRows rows(op, beta);
  const Value powers = rows.powers();
  Factor share = reciprocal_factor(op, rows.sum(powers), kSumIntegerBits);
  share.shift = op.apply(Op::add, share.shift, static_cast<double>(8 * size_of(output.dtype) - 31));
  return stored(op, rescale(op, powers, share), output);
}

Value softmax_of_int16(Operator& op, float beta) {
  constexpr double kSteps = 65535;
  constexpr double kWidestExponent = 10;
  require_output(op, 1.0F / 32768, 0);
  require(beta > 0, "its beta of {} must be positive", beta);
  const auto saturate = [&](Value value) { return op.clamp(value, INT16_MIN, INT16_MAX); };

  const Value x = centred_input(op);
  const Value below = op.apply(Op::sub, {x, reduce_rows(op, Op::reduce_max, x)});
  const Value exponents = scale_by(op, below, narrow_input(op).scale * beta / (kWidestExponent / kSteps));
  const Value powers =
      interpolate<double>(op, saturate(op.apply(Op::add, exponents, INT16_MAX)), kWidestExponent / kSteps, INT16_MAX,
                          2 / kSteps, [](double exponent) { return std::exp(exponent); });

  // The sum is 2^n * (1 + fraction), and the fraction's 16 bits index the second table.
  const Value sum = sum_rows(op, powers, INT16_MAX);
  const Value zeros = op.apply(Op::leading_zeros, {sum});
  const Value mantissa = rounding_shift_right(op, op.apply(Op::shift_left, {sum, op.apply(Op::sub, zeros, 1)}), 14);
  const Value reciprocal =
      interpolate<double>(op, saturate(op.apply(Op::sub, mantissa, (1 << 16) + (1 << 15))), 1 / kSteps, INT16_MIN,
                          2 / kSteps, [](double fraction) { return 1 / (1 + fraction); });
  const Value shares = op.apply(Op::rescale, {powers, reciprocal, zeros}, RescaleAttrs{Rounding::once});
  return stored(op, shares, narrow_output(op), {0, INT16_MAX});
}

}  // namespace

void lower_quantized_softmax(Operator& op) {
  const auto beta = op.options.scalar<float>(0);
  op.set_output(narrow_input(op).dtype == DType::i16 ? softmax_of_int16(op, beta) : softmax_of_bytes(op, beta));
}

void lower_quantized_log_softmax(Operator& op) {
  constexpr int kOutputFractionBits = 4;
  const Affine output = narrow_output(op);
  require_bytes(narrow_input(op));
  require_output(op, 1.0F / (1 << kOutputFractionBits), full_range(output.dtype).high);
  const ByteRows rows(op, 1);
  const Value logarithms = op.apply(Op::sub, {rows.exponents(), log_of_at_least_one(op, rows.sum(rows.powers()))});
  op.set_output(stored(op, rounding_shift_right(op, logarithms, kExponentFractionBits - kOutputFractionBits), output));
}

}  // namespace kiln::tflite
