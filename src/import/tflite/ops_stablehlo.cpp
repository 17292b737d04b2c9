#include "import/common/geometry.h"
#include "import/tflite/lowerer.h"
#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

void lower_composite(Operator& op) {
  // The name, the attributes, their format and the version only describe what the decomposition computes.
  for (const int slot : {0, 2, 3, 4}) op.options.skip(slot);
  op.set_outputs(op.lowerer.call(op, op.options.integer(1), op.inputs(0), Role::composite), "decomposition");
}

/// StableHLO does not broadcast.
std::pair<Value, Value> equal_operands(Operator& op) {
  const Value x = op.input(0);
  const Value y = op.input(1);
  require(op.dtype(x) == op.dtype(y) && may_agree(op.shape(x), op.shape(y)),
          "its operands must have one type, but are {} and {}", to_string(op.type(x)), to_string(op.type(y)));
  return {x, op.ensure_shape(y, op.shape(x))};
}

/// On booleans, each of these operators is "or" or "and".
template <Op OnNumbers, Op OnBooleans = OnNumbers>
void binary(Operator& op) {
  const auto [x, y] = equal_operands(op);
  op.set_output(op.apply(op.dtype(x) == DType::boolean ? OnBooleans : OnNumbers, {x, y}));
}

/// A count outside the type's width shifts every bit out.
void shift_left(Operator& op) {
  const auto [x, count] = equal_operands(op);
  const Value shifted = op.apply(Op::shift_left, {x, count});
  const Value fits =
      op.apply(Op::equal, {count, op.clamp(count, 0, static_cast<double>(8 * size_of(op.dtype(x)) - 1))});
  op.set_output(op.apply(Op::select, {fits, shifted, op.scalar(op.dtype(x), 0)}));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"STABLEHLO_ADD", 2, none, binary<Op::add, Op::max>},
    {"STABLEHLO_AND", 2, none, binary<Op::bit_and, Op::min>},
    {"STABLEHLO_COMPOSITE", kAnyNumber, composite, lower_composite, Takes::either},
    {"STABLEHLO_COMPOSITE", kAnyNumber, composite, lower_composite, Takes::complex},
    {"STABLEHLO_MAXIMUM", 2, none, binary<Op::max>},
    {"STABLEHLO_MINIMUM", 2, none, binary<Op::min>},
    {"STABLEHLO_MULTIPLY", 2, none, binary<Op::mul, Op::min>},
    {"STABLEHLO_SHIFT_LEFT", 2, none, shift_left},
};

}  // namespace

Lowerings stablehlo_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
