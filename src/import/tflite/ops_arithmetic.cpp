#include "import/common/arithmetic.h"
#include "import/tflite/lowerings.h"

namespace kiln::tflite {
namespace {

template <Op Kind>
void unary(Operator& op) {
  op.set_output(op.apply(Kind, {op.input()}));
}

template <Value (*Lower)(Builder&, Value)>
void shared_unary(Operator& op) {
  op.set_output(Lower(op, op.input()));
}

template <Op Kind>
void binary(Operator& op) {
  op.set_output(op.apply(Kind, {op.input(0), op.input(1)}));
}

template <Op Kind>
void reversed(Operator& op) {
  op.set_output(op.apply(Kind, {op.input(1), op.input(0)}));
}

template <Op Kind>
void activated(Operator& op) {
  if (Kind == Op::add || Kind == Op::sub) op.options.skip(1);  // Concerns quantised int16 alone.
  op.set_output(activate(op, op.apply(Kind, {op.input(0), op.input(1)}), 0));
}

void add_n(Operator& op) {
  Value sum = op.input();
  for (size_t i = 1; i < op.input_count(); ++i) sum = op.apply(Op::add, {sum, op.input(i)});
  op.set_output(sum);
}

void lower_cast(Operator& op) {
  // The options repeat the tensors' types.
  op.options.skip(0);
  op.options.skip(1);
  op.set_output(op.cast(op.input(), op.output_info().dtype()));
}

void dequantize(Operator& op) {
  require(is_float(op.dtype(op.input())), "its input is neither quantised nor float16");
  op.set_output(op.cast(op.input(), DType::f32));
}

/// The first SELECT also takes a vector of conditions, one for each position of the first axis.
void select_rows(Operator& op) {
  Shape shape = op.shape(op.input(0));
  if (shape.size() == 1 && op.rank(op.input(1)) > 1) shape.resize(op.rank(op.input(1)), 1);
  op.set_output(op.apply(Op::select, {op.reshape(op.input(0), shape), op.input(1), op.input(2)}));
}

using enum OptionsKind;

// Those that take either kind of tensor work on the stored values and ignore the scales, as LiteRT does.
constexpr Lowering kLowerings[] = {
    {"ABS", 1, none, unary<Op::abs>},
    {"ADD", 2, add, activated<Op::add>},
    {"ADD_N", kAnyNumber, none, add_n},
    {"ATAN2", 2, none, [](Operator& op) { op.set_output(arc_tangent(op, op.input(0), op.input(1))); }},
    {"BITCAST", 1, none,
     [](Operator& op) { op.set_output(reinterpret_bytes(op, op.input(), op.output_info().dtype())); }},
    {"BITWISE_XOR", 2, none, binary<Op::bit_xor>},
    {"CAST", 1, cast, lower_cast, Takes::either},
    {"CEIL", 1, none, unary<Op::ceil>},
    {"COS", 1, none, unary<Op::cos>},
    {"DENSIFY", 1, none, [](Operator& op) { op.set_output(op.input()); }, Takes::either},
    {"DEQUANTIZE", 1, none, dequantize},
    {"DIV", 2, div, activated<Op::div>},
    {"EQUAL", 2, none, binary<Op::equal>},
    {"EXP", 1, none, unary<Op::exp>},
    {"FLOOR", 1, none, unary<Op::floor>},
    {"FLOOR_DIV", 2, none, [](Operator& op) { op.set_output(floor_divide(op, op.input(0), op.input(1))); }},
    {"FLOOR_MOD", 2, none, [](Operator& op) { op.set_output(floor_modulo(op, op.input(0), op.input(1))); }},
    {"GREATER", 2, none, reversed<Op::less>},
    {"GREATER_EQUAL", 2, none, reversed<Op::less_equal>},
    {"LESS", 2, none, binary<Op::less>},
    {"LESS_EQUAL", 2, none, binary<Op::less_equal>},
    {"LOG", 1, none, unary<Op::log>},
    {"LOGICAL_AND", 2, none, binary<Op::min>},
    {"LOGICAL_NOT", 1, none, shared_unary<logical_not>},
    {"LOGICAL_OR", 2, none, binary<Op::max>},
    {"MAXIMUM", 2, none, binary<Op::max>, Takes::either},
    {"MINIMUM", 2, none, binary<Op::min>, Takes::either},
    {"MUL", 2, mul, activated<Op::mul>},
    {"NEG", 1, none, unary<Op::neg>, Takes::either},
    {"NOT_EQUAL", 2, none, [](Operator& op) { op.set_output(logical_not(op, op.apply(Op::equal, op.inputs()))); }},
    {"POW", 2, none, [](Operator& op) { op.set_output(power(op, op.input(0), op.input(1))); }},
    {"RIGHT_SHIFT", 2, none, binary<Op::shift_right>},
    {"ROUND", 1, none, unary<Op::round>},
    {"RSQRT", 1, none, shared_unary<reciprocal_sqrt>},
    {"SELECT", 3, none, select_rows, Takes::either},
    {"SELECT_V2", 3, none, [](Operator& op) { op.set_output(op.apply(Op::select, op.inputs())); }, Takes::either},
    {"SIGN", 1, none, shared_unary<sign>},
    {"SIN", 1, none, unary<Op::sin>},
    {"SQRT", 1, none, unary<Op::sqrt>},
    {"SQUARE", 1, none, shared_unary<square>},
    {"SQUARED_DIFFERENCE", 2, none, [](Operator& op) { op.set_output(square(op, op.apply(Op::sub, op.inputs()))); }},
    {"SUB", 2, sub, activated<Op::sub>},
};

}  // namespace

Lowerings arithmetic_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
