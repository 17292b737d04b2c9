// Arithmetic and elementary functions.
#include <limits>

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/control_flow.h"
#include "import/common/elementary.h"
#include "import/common/reductions.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// A spelled-out log-softmax is as precise as the operator.
Value logarithm(Builder& b, Value x) {
  const Node* sum = b.graph().producer(x, Op::reduce_sum);
  const Node* powers = sum != nullptr ? b.graph().producer(sum->inputs[0], Op::exp) : nullptr;
  return powers != nullptr ? log_sum_exp(b, powers->inputs[0], sum->attrs<AxesAttrs>().axes) : b.apply(Op::log, {x});
}

template <Op Kind>
Value fold_inputs(Operation& op) {
  const Values operands = broadcast_inputs(op);
  Value result = operands[0];
  for (const Value operand : std::span(operands).subspan(1)) result = op.apply(Kind, {result, operand});
  return result;
}

template <Op Kind>
void variadic(Operation& op) {
  op.give(fold_inputs<Kind>(op));
}

void mean_of_inputs(Operation& op) {
  op.give(op.apply(Op::div, fold_inputs<Op::add>(op), static_cast<double>(op.input_count())));
}

Value keep_nan(Builder& b, Value x, Value result) {
  return is_float(b.dtype(x)) ? b.apply(Op::select, {is_nan(b, x), x, result}) : result;
}

Value negate_if_negative(Builder& b, Value x, Value judge) {
  return b.apply(Op::select, {b.apply(Op::less, judge, 0), b.apply(Op::neg, {x}), x});
}

/// One step of binary long division: the divisor is brought to the exponent of the rest, so the difference is exact.
Value reduce_remainder(Builder& b, Value rest, Value divisor) {
  constexpr double kMantissaMask = 0x1p52 - 1;
  const auto bits = [&](Value x) { return b.emit(Op::bitcast, {x}, CastAttrs{DType::i64}); };
  const Value exponent = b.apply(Op::bit_and, bits(rest), -0x1p52);
  const Value joined = b.apply(Op::bit_or, {exponent, b.apply(Op::bit_and, bits(divisor), kMantissaMask)});
  const Value aligned = b.emit(Op::bitcast, {joined}, CastAttrs{DType::f64});
  const Value unit = b.apply(Op::select, {b.apply(Op::less, {rest, aligned}), b.apply(Op::mul, aligned, 0.5), aligned});
  return b.apply(Op::select, {b.apply(Op::less_equal, {divisor, rest}), b.apply(Op::sub, {rest, unit}), rest});
}

/// C's fmod on float64. There is no wider type to divide in, so it takes a loop.
Value wide_remainder(Builder& b, Value x, Value y) {
  const Value dividend = b.apply(Op::abs, {x});
  const Value divisor = b.apply(Op::abs, {y});
  const Value is_defined =
      b.apply(Op::min, {b.apply(Op::less, dividend, highest_of(DType::f64)),
                        b.apply(Op::less_equal, {b.scalar(DType::f64, std::numeric_limits<double>::min()), divisor})});
  const Value start =
      b.apply(Op::select, {is_defined, dividend, b.scalar(DType::f64, std::numeric_limits<double>::quiet_NaN())});
  const RegionBody is_unfinished = [](Builder& r, const Values& values) {
    const Value fits = r.with_rank(r.apply(Op::less_equal, {values[1], values[0]}), 1);
    return Values{r.reduce(Op::reduce_max, fits, iota(r.rank(fits)))};
  };
  const RegionBody step = [](Builder& r, const Values& values) {
    return Values{reduce_remainder(r, values[0], values[1])};
  };
  return negate_if_negative(b, loop(b, {start}, {divisor}, is_unfinished, step)[0], x);
}

void modulo(Operation& op) {
  const Value x = op.input(0);
  const Value y = op.input(1);
  const DType dtype = op.dtype(x);
  require(op.dtype(y) == dtype, "the operands mix {} and {}", name_of(dtype), name_of(op.dtype(y)));
  const auto remainder = dtype == DType::f64 ? wide_remainder : truncated_modulo;
  if (op.attributes.flag("fmod", false)) return op.give(remainder(op, x, y));
  if (!is_float(dtype)) return op.give(floor_modulo(op, x, y));
  // The result takes the divisor's sign, even if it is zero.
  const Value rest = remainder(op, x, y);
  const Value is_against = op.apply(Op::less, op.apply(Op::mul, {sign(op, rest), sign(op, y)}), 0);
  const Value turned = op.apply(Op::select, {is_against, op.apply(Op::add, {rest, y}), rest});
  op.give(negate_if_negative(op, op.apply(Op::abs, {turned}), y));
}

Value raise(Builder& b, Value base, Value exponent) {
  const std::optional<Tensor> constant =
      element_count(b.shape(exponent)) == 1 ? evaluate_constant(b.graph(), exponent) : std::nullopt;
  if (constant && (constant->real(0) == 2 || constant->real(0) == 3)) {
    const Value x = b.with_rank(base, b.rank(exponent));
    return constant->real(0) == 2 ? square(b, x) : b.apply(Op::mul, {square(b, x), x});
  }
  if (is_float(b.dtype(base)) || is_integer(b.dtype(exponent))) return power(b, base, b.cast(exponent, b.dtype(base)));
  // The result is truncated, so a whole power must not fall just short.
  const Value real = power(b, as_real(b, base), b.cast(exponent, DType::f64));
  const Value nearest = b.apply(Op::round, {real});
  const Value gap = b.apply(Op::abs, {b.apply(Op::sub, {real, nearest})});
  const Value is_whole = b.apply(Op::less, {gap, b.apply(Op::mul, b.apply(Op::abs, {real}), 1e-12)});
  return b.apply(Op::select, {is_whole, nearest, real});
}

/// The result has the base's type, whatever the exponent's.
void lower_pow(Operation& op) {
  const DType dtype = op.dtype(op.input());
  const Value base = is_float(dtype) && size_of(dtype) < 4 ? op.cast(op.input(), DType::f32) : op.input();
  op.give(op.cast(raise(op, base, op.input(1)), dtype));
}

void lower_erf(Operation& op) { op.give(op.cast(op.apply(Op::erf, {as_real(op, op.input())}), op.dtype(op.input()))); }

Value reciprocal(Builder& b, Value x) { return b.apply(Op::div, {b.scalar(b.dtype(x), 1), x}); }
Value sign_or_nan(Builder& b, Value x) { return keep_nan(b, x, sign(b, x)); }
Value arc_tangent_of(Builder& b, Value x) { return arc_tangent(b, x, b.scalar(b.dtype(x), 1)); }

constexpr Lowering kLowerings[] = {
    {"Abs", 1, 1, elementwise<Op::abs>},
    {"Acos", 1, 1, unary<arc_cosine>},
    {"Acosh", 1, 1, unary<area_cosine>},
    {"Add", 2, 2, elementwise<Op::add>},
    {"Asin", 1, 1, unary<arc_sine>},
    {"Asinh", 1, 1, unary<area_sine>},
    {"Atan", 1, 1, unary<arc_tangent_of>},
    {"Atanh", 1, 1, unary<area_tangent>},
    {"Ceil", 1, 1, elementwise<Op::ceil>},
    {"Cos", 1, 1, elementwise<Op::cos>},
    {"Cosh", 1, 1, unary<hyperbolic_cosine>},
    {"Div", 2, 2, elementwise<Op::div>},
    {"Erf", 1, 1, lower_erf},
    {"Exp", 1, 1, elementwise<Op::exp>},
    {"Expm1", 1, 1, unary<exp_minus_one>},
    {"Floor", 1, 1, elementwise<Op::floor>},
    {"Log", 1, 1, unary<logarithm>},
    {"Log1p", 1, 1, unary<log_one_plus>},
    {"Max", 1, kAnyNumber, variadic<Op::max>},
    {"Mean", 1, kAnyNumber, mean_of_inputs},
    {"Min", 1, kAnyNumber, variadic<Op::min>},
    {"Mod", 2, 2, modulo},
    {"Mul", 2, 2, elementwise<Op::mul>},
    {"Neg", 1, 1, elementwise<Op::neg>},
    {"Pow", 2, 2, lower_pow, Takes::elements},
    {"Reciprocal", 1, 1, unary<reciprocal>},
    {"Round", 1, 1, elementwise<Op::round>},
    {"Sign", 1, 1, unary<sign_or_nan>},
    {"Sin", 1, 1, elementwise<Op::sin>},
    {"Sinh", 1, 1, unary<hyperbolic_sine>},
    {"Sqrt", 1, 1, elementwise<Op::sqrt>},
    {"Sub", 2, 2, elementwise<Op::sub>},
    {"Sum", 1, kAnyNumber, variadic<Op::add>},
    {"Tan", 1, 1, unary<tangent>},
};

}  // namespace

Lowerings arithmetic_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
