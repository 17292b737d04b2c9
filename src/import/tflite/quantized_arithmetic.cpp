#include <algorithm>
#include <cmath>

#include "import/common/arithmetic.h"
#include "import/common/fixed_point_math.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/quantized_conversion.h"
#include "import/tflite/quantized_elements.h"

namespace kiln::tflite {
namespace {

/// The quantisation of two inputs of one type.
struct Pair {
  explicit Pair(const Operator& op) : left(narrow_input(op, 0)), right(narrow_input(op, 1)) {
    require(left.dtype == right.dtype, "its inputs are {} and {}, but must have one type", name_of(left.dtype),
            name_of(right.dtype));
  }

  Affine left;
  Affine right;
};

Affine output_like(const Operator& op, const Pair& inputs) {
  const Affine output = narrow_output(op);
  if (output.dtype != inputs.left.dtype) {
    unsupported("it takes {} to {}; quantise its inputs and its output to one type", name_of(inputs.left.dtype),
                name_of(output.dtype));
  }
  return output;
}

/// Int32 numbers in steps of `scale`.
struct Scaled {
  Value value;
  double scale;
};

/// Adds or subtracts the inputs on a common scale, which is 2^bits times finer than twice the larger of theirs.
Scaled combine(Operator& op, Op kind, const Pair& inputs, int bits) {
  const double common = 2 * double{std::max(inputs.left.scale, inputs.right.scale)};
  const auto aligned = [&](size_t index, float scale) {
    const Value x = centred_input(op, index);
    if (scale / common == 0.5) return op.apply(Op::shift_left, x, bits - 1);
    return scale_by(op, op.apply(Op::shift_left, x, bits), scale / common);
  };
  return {op.apply(kind, {aligned(0, inputs.left.scale), aligned(1, inputs.right.scale)}), std::ldexp(common, -bits)};
}

/// The older int16 form, for scales that are powers of two: one input has the output's, and the other is shifted.
std::optional<Value> combine_by_shifting(Operator& op, Op kind, const Pair& inputs, const Affine& output) {
  const std::optional<int> left = power_of_two(inputs.left.scale);
  const std::optional<int> right = power_of_two(inputs.right.scale);
  const std::optional<int> result = power_of_two(output.scale);
  if (!left || !right || !result || std::max(*left, *right) != *result) return std::nullopt;
  const auto aligned = [&](size_t index, int exponent) {
    return rounding_shift_right(op, centred_input(op, index), std::min(*result - exponent, 17));
  };
  return op.apply(kind, {aligned(0, *left), aligned(1, *right)});
}

template <Op Kind>
void add_or_subtract(Operator& op) {
  const Pair inputs(op);
  const Affine output = output_like(op, inputs);
  const bool is_wide = output.dtype == DType::i16;
  // The flag is set by default, but only in a table that exists.
  const bool may_shift = op.options.flag(1, op.info().options_kind != 0) && is_wide;
  std::optional<Value> result = may_shift ? combine_by_shifting(op, Kind, inputs, output) : std::nullopt;
  if (!result) {
    const auto [sum, scale] = combine(op, Kind, inputs, is_wide ? 15 : 20);
    result = scale_by(op, sum, scale / output.scale);
  }
  op.set_output(stored(op, *result, output, activation_range(op, 0)));
}

void squared_difference(Operator& op) {
  const Pair inputs(op);
  const Affine output = output_like(op, inputs);
  require_bytes(output);
  const auto [difference, scale] = combine(op, Op::sub, inputs, 7);
  op.set_output(stored(op, scale_by(op, square(op, difference), scale * scale / output.scale), output));
}

void multiply(Operator& op) {
  const Pair inputs(op);
  const Affine output = output_like(op, inputs);
  const Value product = op.apply(Op::mul, {centred_input(op, 0), centred_input(op, 1)});
  const float factor = inputs.left.scale * inputs.right.scale / output.scale;
  op.set_output(stored(op, scale_by(op, product, factor), output, activation_range(op, 0)));
}

/// Multiplies by a reciprocal, with the dividend shifted as far left as it goes.
void divide(Operator& op) {
  const Pair inputs(op);
  const Affine output = output_like(op, inputs);
  const Value divisor = centred_input(op, 1);
  const Value dividend = op.apply(Op::mul, {centred_input(op, 0), sign(op, divisor)});
  const Factor reciprocal = reciprocal_factor(op, op.apply(Op::abs, {divisor}), 31);

  const Value unsigned_bits = op.apply(Op::bit_xor, {dividend, op.apply(Op::shift_right, dividend, 31)});
  const Value headroom = op.apply(Op::sub, op.apply(Op::leading_zeros, {unsigned_bits}), 1);
  const Value quotient = rescale(op, op.apply(Op::shift_left, {dividend, headroom}),
                                 Factor{reciprocal.multiplier, op.scalar(DType::i32, 0)});

  const FixedPoint factor = to_fixed_point(inputs.left.scale / (inputs.right.scale * output.scale));
  const Value shift = op.apply(Op::add, op.apply(Op::sub, {reciprocal.shift, headroom}), factor.shift);
  // The quotient fills its 32 bits, so a shift to the left would wrap what saturates the output anyway.
  const Value result =
      rescale(op, quotient, Factor{op.scalar(DType::i32, factor.multiplier), op.apply(Op::min, shift, 0)});
  op.set_output(stored(op, result, output, activation_range(op, 0)));
}

void prelu(Operator& op) {
  const Affine input = narrow_input(op, 0);
  const Affine slopes = narrow_input(op, 1);
  const Affine output = narrow_output(op);
  if (slopes.dtype == DType::i16) unsupported("its slopes are int16; quantise them to int8");
  const Value x = centred_input(op, 0);
  const Value sloped = op.apply(Op::mul, {x, centred_input(op, 1)});
  const Value below = scale_by(op, sloped, input.scale * slopes.scale / output.scale);
  const Value above = scale_by(op, x, input.scale / output.scale);
  op.set_output(stored(op, op.apply(Op::select, {op.apply(Op::less, x, 0), below, above}), output));
}

/// Compares real values rounded to 256ths. LiteRT orders int16 by its stored values instead.
Value compare(Operator& op, Op kind, size_t first, size_t second) {
  const bool as_stored = Pair(op).left.dtype == DType::i16 && kind != Op::equal;
  const auto comparable = [&](size_t index) {
    if (as_stored) return op.input(index);
    return scale_by(op, op.apply(Op::shift_left, centred_input(op, index), 8), narrow_input(op, index).scale);
  };
  return op.apply(kind, {comparable(first), comparable(second)});
}

template <Op Kind, size_t First>
void comparison(Operator& op) {
  op.set_output(compare(op, Kind, First, 1 - First));
}

void not_equal(Operator& op) { op.set_output(logical_not(op, compare(op, Op::equal, 0, 1))); }

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"ADD", 2, add, add_or_subtract<Op::add>, Takes::quantized},
    {"DEQUANTIZE", 1, none, lower_dequantize, Takes::quantized},
    {"DIV", 2, div, divide, Takes::quantized},
    {"EQUAL", 2, none, comparison<Op::equal, 0>, Takes::quantized},
    {"FAKE_QUANT", 1, fake_quant, lower_fake_quant},
    {"GREATER", 2, none, comparison<Op::less, 1>, Takes::quantized},
    {"GREATER_EQUAL", 2, none, comparison<Op::less_equal, 1>, Takes::quantized},
    {"LESS", 2, none, comparison<Op::less, 0>, Takes::quantized},
    {"LESS_EQUAL", 2, none, comparison<Op::less_equal, 0>, Takes::quantized},
    {"MUL", 2, mul, multiply, Takes::quantized},
    {"NOT_EQUAL", 2, none, not_equal, Takes::quantized},
    {"PRELU", 2, none, prelu, Takes::quantized},
    {"QUANTIZE", 1, none, lower_quantize, Takes::either},
    {"SQUARED_DIFFERENCE", 2, none, squared_difference, Takes::quantized},
    {"SUB", 2, sub, add_or_subtract<Op::sub>, Takes::quantized},
};

}  // namespace

Lowerings quantized_arithmetic_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
