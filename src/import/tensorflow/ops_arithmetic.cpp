#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/elementary.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

/// Integers pass through TensorFlow's rounding operators.
template <Op Kind>
void rounding(Operation& op) {
  op.give(is_integer(op.dtype(op.input())) ? op.input() : op.apply(Kind, {op.input()}));
}

Value sign_or_nan(Builder& b, Value x) {
  return is_float(b.dtype(x)) ? b.apply(Op::select, {b.apply(Op::equal, {x, x}), sign(b, x), x}) : sign(b, x);
}

Value reciprocal(Builder& b, Value x) { return b.apply(Op::div, {b.scalar(b.dtype(x), 1), x}); }

Value quotient(Builder& b, Value x, Value y) { return b.apply(Op::div, {x, y}); }

Value floor_quotient(Builder& b, Value x, Value y) {
  // TensorFlow rounds the quotient to a float first.
  return is_float(b.dtype(x)) ? b.apply(Op::floor, {quotient(b, x, y)}) : floor_divide(b, x, y);
}

Value truncated_quotient(Builder& b, Value x, Value y) {
  return is_float(b.dtype(x)) ? truncate(b, quotient(b, x, y)) : quotient(b, x, y);
}

template <Value (*Divide)(Builder&, Value, Value)>
void division(Operation& op) {
  const Value divisor = op.input(1);
  if (is_integer(op.dtype(divisor)))
    require_true(op, logical_not(op, op.apply(Op::equal, divisor, 0)), "it divides an integer by zero");
  op.give(Divide(op, op.input(0), divisor));
}

void lower_power(Operation& op) {
  const Value exponent = op.input(1);
  if (is_integer(op.dtype(exponent)))
    require_true(op, logical_not(op, op.apply(Op::less, exponent, 0)), "it raises an integer to a negative power");
  op.give(power(op, op.input(0), exponent));
}

/// Gives 0 wherever input `index` is 0, whatever `result` is there.
void give_unless_zero(Operation& op, size_t index, Value result) {
  op.give(op.apply(Op::select, {op.apply(Op::equal, op.input(index), 0), op.scalar(op.dtype(result), 0), result}));
}

void x_log_y(Operation& op) {
  give_unless_zero(op, 0, op.apply(Op::mul, {op.input(0), op.apply(Op::log, {op.input(1)})}));
}

void x_log_one_plus_y(Operation& op) {
  give_unless_zero(op, 0, op.apply(Op::mul, {op.input(0), log_one_plus(op, op.input(1))}));
}

void add_all(Operation& op) {
  op.attributes.ignore({"shape"});
  Value sum = op.input();
  for (size_t i = 1; i < op.input_count(); ++i) {
    require(op.is_complex(i) == op.is_complex(), "its inputs mix real and complex numbers");
    sum = op.apply(Op::add, {sum, op.ensure_shape(op.input(i), op.shape(sum))});
  }
  op.give(sum, op.is_complex());
}

void clip_by_value(Operation& op) {
  op.give(op.apply(Op::max, {op.apply(Op::min, {op.input(0), op.input(2)}), op.input(1)}));
}

void lower_cast(Operation& op) {
  op.attributes.ignore({"SrcT"});
  const DataType target = op.attributes.type("DstT");
  const std::optional<DType> to = storage_of(target);
  if (!to) unsupported("it casts to {}, which is not supported; cast to a number type", name_of(target));
  const DType from = op.dtype(op.input());
  if (op.attributes.flag("Truncate", false) && is_float(from) && is_float(*to) && size_of(*to) < size_of(from))
    unsupported("it drops bits instead of rounding them; export the model with Truncate=False");
  Value x = op.cast(op.input(), *to);
  Shape shape = op.shape(x);
  if (op.is_complex() && !is_complex(target)) {
    // A complex number is true if either part is; as a real number, it is its first part.
    const int64_t last = op.input_rank();
    shape.pop_back();
    x = op.reshape(*to == DType::boolean ? op.reduce(Op::reduce_max, x, {last}) : op.slice(x, last, 0, 1), shape);
  } else if (!op.is_complex() && is_complex(target)) {
    shape.emplace_back(1);
    x = op.concat({op.reshape(x, shape), op.filled(*to, shape, 0)}, op.input_rank());
  }
  op.give(x, is_complex(target));
}

void lower_bitcast(Operation& op) { op.give(reinterpret_bytes(op, op.input(), op.real_type("type"))); }

constexpr Lowering kLowerings[] = {
    {"Abs", 1, elementwise<Op::abs>},
    {"AccumulateNV2", kAnyNumber, add_all},
    {"Acos", 1, unary<arc_cosine>},
    {"Acosh", 1, unary<area_cosine>},
    {"Add", 2, elementwise<Op::add>},
    {"AddN", kAnyNumber, add_all},
    {"AddN", kAnyNumber, add_all, Takes::complex},
    {"AddV2", 2, elementwise<Op::add>},
    {"Asin", 1, unary<arc_sine>},
    {"Asinh", 1, unary<area_sine>},
    {"Atan", 1, [](Operation& op) { op.give(arc_tangent(op, op.input(), op.scalar(op.dtype(op.input()), 1))); }},
    {"Atan2", 2, binary<arc_tangent>},
    {"Atanh", 1, unary<area_tangent>},
    {"Bitcast", 1, lower_bitcast, Takes::elements},
    {"Cast", 1, lower_cast, Takes::anything},
    {"Ceil", 1, rounding<Op::ceil>},
    {"ClipByValue", 3, clip_by_value},
    {"Cos", 1, elementwise<Op::cos>},
    {"Cosh", 1, unary<hyperbolic_cosine>},
    {"Div", 2, division<quotient>},
    {"DivNoNan", 2, [](Operation& op) { give_unless_zero(op, 1, op.apply(Op::div, op.inputs())); }},
    {"Erf", 1, elementwise<Op::erf>},
    {"Erfc", 1, unary<complementary_erf>},
    {"Exp", 1, elementwise<Op::exp>},
    {"Expm1", 1, unary<exp_minus_one>},
    {"Floor", 1, rounding<Op::floor>},
    {"FloorDiv", 2, division<floor_quotient>},
    {"FloorMod", 2, division<floor_modulo>},
    {"Inv", 1, unary<reciprocal>},
    {"Log", 1, elementwise<Op::log>},
    {"Log1p", 1, unary<log_one_plus>},
    {"Maximum", 2, elementwise<Op::max>},
    {"Minimum", 2, elementwise<Op::min>},
    {"Mod", 2, division<truncated_modulo>},
    {"Mul", 2, elementwise<Op::mul>},
    {"MulNoNan", 2, [](Operation& op) { give_unless_zero(op, 1, op.apply(Op::mul, op.inputs())); }},
    {"Neg", 1, elementwise<Op::neg>},
    {"Pow", 2, lower_power},
    {"RealDiv", 2, division<quotient>},
    {"Reciprocal", 1, unary<reciprocal>},
    {"Rint", 1, rounding<Op::round>},
    {"Round", 1, rounding<Op::round>},
    {"Rsqrt", 1, unary<reciprocal_sqrt>},
    {"Sign", 1, unary<sign_or_nan>},
    {"Sin", 1, elementwise<Op::sin>},
    {"Sinh", 1, unary<hyperbolic_sine>},
    {"Sqrt", 1, elementwise<Op::sqrt>},
    {"Square", 1, unary<square>},
    {"SquaredDifference", 2, [](Operation& op) { op.give(square(op, op.apply(Op::sub, op.inputs()))); }},
    {"Sub", 2, elementwise<Op::sub>},
    {"Tan", 1, unary<tangent>},
    {"TruncateDiv", 2, division<truncated_quotient>},
    {"TruncateMod", 2, division<truncated_modulo>},
    {"Xdivy", 2, [](Operation& op) { give_unless_zero(op, 0, op.apply(Op::div, op.inputs())); }},
    {"Xlog1py", 2, x_log_one_plus_y},
    {"Xlogy", 2, x_log_y},
};

}  // namespace

Lowerings arithmetic_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
