// Comparisons, logic, bits and casts.
#include "import/common/arithmetic.h"
#include "import/common/fractions.h"
#include "import/onnx/elementwise.h"
#include "import/onnx/families.h"

namespace kiln::onnx {
namespace {

/// Half floats are compared as rounded. Otherwise a result would differ from its own rearranged copy.
template <Op Kind, size_t First = 0>
void compare(Operation& op) {
  Values operands = broadcast_inputs(op);
  for (Value& x : operands) {
    if (op.dtype(x) == DType::f16 || op.dtype(x) == DType::bf16) x = op.cast(x, DType::f32);
  }
  op.give(op.apply(Kind, {operands[First], operands[1 - First]}));
}

Values booleans(Operation& op) {
  const DType dtype = op.dtype(op.input());
  require(dtype == DType::boolean, "its inputs must be boolean, not {}", name_of(dtype));
  return broadcast_inputs(op);
}

void is_infinite(Operation& op) {
  const Value x = op.input();
  require(is_float(op.dtype(x)), "its input must be a float, not {}", name_of(op.dtype(x)));
  const auto detect = [&](std::string_view attribute, double infinity) {
    const Value wanted = op.scalar(DType::boolean, op.attributes.flag(attribute, true) ? 1 : 0);
    return op.apply(Op::min, {op.apply(Op::equal, x, infinity), wanted});
  };
  op.give(op.apply(Op::max, {detect("detect_negative", lowest_of(op.dtype(x))),
                             detect("detect_positive", highest_of(op.dtype(x)))}));
}

/// A count that is negative, or the width or more, shifts every bit out.
void bit_shift(Operation& op) {
  require(op.attributes.has("direction"), "it lacks the attribute 'direction'");
  const Op shift = op.attributes.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Op::shift_left : Op::shift_right;
  const Value x = op.input(0);
  const Value count = op.input(1);
  const auto most = static_cast<double>(8 * size_of(op.dtype(x)) - 1);
  const Value is_valid = op.apply(Op::equal, {op.clamp(count, 0, most), count});
  const Value emptied = op.apply(shift, op.apply(shift, x, most), 1);
  op.give(op.apply(Op::select, {is_valid, op.apply(shift, {x, count}), emptied}));
}

void give_cast(Operation& op, DType to) {
  op.attributes.ignore({"saturate", "round_mode"});  // They concern float8 alone.
  op.give(cast_sizes(op, op.input(), to));
}

void bit_cast(Operation& op) {
  const DType from = op.dtype(op.input());
  const DType to = op.attributes.type("to");
  require(size_of(from) == size_of(to), "cannot read {} as {}, whose width differs", name_of(from), name_of(to));
  const auto stored = [](DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; };
  op.give(op.cast(reinterpret_bytes(op, op.cast(op.input(), stored(from)), stored(to)), to));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"And", 2, 2, [](Operation& op) { op.give(op.apply(Op::min, booleans(op))); }},
    {"BitCast", 1, 1, bit_cast, elements},
    {"BitShift", 2, 2, bit_shift},
    {"BitwiseAnd", 2, 2, elementwise<Op::bit_and>},
    {"BitwiseNot", 1, 1, unary<complement>},
    {"BitwiseOr", 2, 2, elementwise<Op::bit_or>},
    {"BitwiseXor", 2, 2, elementwise<Op::bit_xor>},
    {"Cast", 1, 1, [](Operation& op) { give_cast(op, op.attributes.type("to")); }, elements},
    {"CastLike", 2, 2, [](Operation& op) { give_cast(op, op.dtype(op.input(1))); }, elements},
    {"Equal", 2, 2, compare<Op::equal>, elements},
    {"Greater", 2, 2, compare<Op::less, 1>, elements},
    {"GreaterOrEqual", 2, 2, compare<Op::less_equal, 1>, elements},
    {"IsInf", 1, 1, is_infinite},
    {"IsNaN", 1, 1, unary<is_nan>},
    {"Less", 2, 2, compare<Op::less>, elements},
    {"LessOrEqual", 2, 2, compare<Op::less_equal>, elements},
    {"Not", 1, 1, [](Operation& op) { op.give(logical_not(op, booleans(op)[0])); }},
    {"Or", 2, 2, [](Operation& op) { op.give(op.apply(Op::max, booleans(op))); }},
    {"Where", 3, 3, elementwise<Op::select>, elements},
    {"Xor", 2, 2, [](Operation& op) { op.give(logical_not(op, op.apply(Op::equal, booleans(op)))); }},
};

}  // namespace

Lowerings logic_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
