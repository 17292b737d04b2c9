// RESCALE, TABLE and CAST.

#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/fixed_point.h"
#include "import/tosa/integers.h"

namespace kiln::tosa {
namespace {

constexpr int kMultiplierBits = 31;

/// The multipliers or the shifts, ready to broadcast along the input's last axis if it has one.
Value per_channel(Call& call, size_t index, DType dtype) {
  const Value values = call.cast(call.input(index), dtype);
  return call.input_info(0).shape.empty() ? call.reshape(values, {}) : values;
}

/// In 64 bits, for what `rescale` does not take: wide inputs, 16-bit multipliers, and factors that come at run time.
Value scale_wide(Call& call, Value x) {
  const Value shift = per_channel(call, 2, DType::i64);
  Value product = call.apply(Op::mul, {call.cast(x, DType::i64), per_channel(call, 1, DType::i64)});
  if (call.attributes.rounding_mode == RoundingMode::double_round) {
    const Value is_long = call.apply(Op::less, {call.scalar(DType::i64, kMultiplierBits), shift});
    const Value nudge = call.apply(Op::mul, call.cast(is_long, DType::i64), 1 << 30);
    const Value signed_nudge =
        call.apply(Op::select, {call.apply(Op::less, x, 0), call.apply(Op::neg, {nudge}), nudge});
    product = call.apply(Op::add, {product, signed_nudge});
  }
  return call.cast(rounding_shift(call, product, shift), DType::i32);
}

/// The specification only bounds this mode's error. The reference model computes it in float32, and so does this.
Value scale_inexactly(Call& call, Value x) {
  const Value divisor = call.apply(Op::shift_left, {call.scalar(DType::i64, 1), per_channel(call, 2, DType::i64)});
  const Value factor = call.apply(Op::div, {per_channel(call, 1, DType::f32), call.cast(divisor, DType::f32)});
  return call.cast(call.apply(Op::round, {call.apply(Op::mul, {call.cast(x, DType::f32), factor})}), DType::i32);
}

Value scale(Call& call, Value x) {
  if (call.attributes.rounding_mode == RoundingMode::inexact_round) return scale_inexactly(call, x);
  const std::optional<Ints> multipliers = call.known_integers(1);
  const std::optional<Ints> shifts = call.known_integers(2);
  if (!multipliers || !shifts || !call.attributes.scale32) return scale_wide(call, x);
  std::vector<FixedPoint> factors;
  for (size_t i = 0; i < shifts->size(); ++i) {
    require((*multipliers)[i] >= 0 && (*shifts)[i] >= 2 && (*shifts)[i] <= 62,
            "its multiplier {} is negative, or its shift {} is not from 2 to 62; export the graph again",
            (*multipliers)[i], (*shifts)[i]);
    factors.push_back({static_cast<int32_t>((*multipliers)[i]), static_cast<int32_t>(kMultiplierBits - (*shifts)[i])});
  }
  // Converters widen a value, or only move its zero point, with a factor that is a whole power of two.
  if (factors.size() == 1 && factors[0].multiplier == 1 << 30 && factors[0].shift >= 1) {
    return factors[0].shift == 1 ? x : call.apply(Op::shift_left, x, factors[0].shift - 1);
  }
  const bool rounds_twice = call.attributes.rounding_mode == RoundingMode::double_round;
  return rescale(call, x, factors, rounds_twice ? Rounding::twice : Rounding::once);
}

void lower_rescale(Call& call) {
  const Attributes& attributes = call.attributes;
  const DType stored = storage_of(call.input_info(0).element);
  const Value x = call.cast(call.raw_input(0), attributes.input_unsigned ? unsigned_of(stored) : stored);
  const Value from = zero_point(call, 3, stored == DType::i64 ? stored : DType::i32, attributes.input_unsigned);
  const Value scaled = scale(call, centred(call, x, from));
  const Value to = zero_point(call, 4, DType::i32, attributes.output_unsigned);
  const DType result = attributes.output_unsigned ? unsigned_of(call.output_dtype()) : call.output_dtype();
  call.set_raw_output(saturated(call, scaled, to, result));
}

Value look_up_byte(Call& call) {
  if (const std::optional<Tensor> entries = evaluate_constant(call.graph(), call.input(1))) {
    return call.emit(Op::table, {call.input()}, TableAttrs{*entries});
  }
  return call.gather(call.input(1), call.apply(Op::sub, call.cast(call.input(), DType::i32), INT8_MIN), 0);
}

/// The top 9 bits choose an entry, and the other 7 interpolate towards the next.
Value interpolate_table(Call& call) {
  constexpr int kFractionBits = 7;
  const Value x = call.apply(Op::sub, call.cast(call.input(), DType::i32), INT16_MIN);
  const Value entries = call.cast(call.input(1), DType::i32);
  const Value index = call.apply(Op::shift_right, x, kFractionBits);
  const Value base = call.gather(entries, index, 0);
  const Value slope = call.apply(Op::sub, {call.gather(entries, call.apply(Op::add, index, 1), 0), base});
  const Value rise = call.apply(Op::mul, {slope, call.apply(Op::bit_and, x, (1 << kFractionBits) - 1)});
  return call.apply(Op::add, {call.apply(Op::shift_left, base, kFractionBits), rise});
}

/// What is left to do is the IR's own cast.
Value before_cast(Call& call) {
  const Value x = call.input();
  if (call.output_dtype() == DType::boolean) return logical_not(call, call.apply(Op::equal, x, 0));
  return call.dtype(x) == DType::f32 && is_integer(call.output_dtype()) ? call.apply(Op::round, {x}) : x;
}

}  // namespace

bool lower_quantization(Call& call) {
  switch (call.op.opcode) {
    case Opcode::rescale: lower_rescale(call); break;
    case Opcode::table:
      call.set_output(call.output_dtype() == DType::i8 ? look_up_byte(call) : interpolate_table(call));
      break;
    case Opcode::cast: call.set_output(before_cast(call)); break;
    default: return false;
  }
  return true;
}

}  // namespace kiln::tosa
