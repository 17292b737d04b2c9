#include "import/common/arithmetic.h"
#include "import/tosa/integers.h"

namespace kiln::tosa {
namespace {

/// The IR's operator of the same meaning and operands.
std::optional<Op> counterpart(Opcode opcode) {
  switch (opcode) {
    case Opcode::erf: return Op::erf;
    case Opcode::sigmoid: return Op::sigmoid;
    case Opcode::tanh: return Op::tanh;
    case Opcode::add: return Op::add;
    case Opcode::bitwise_and: return Op::bit_and;
    case Opcode::bitwise_or: return Op::bit_or;
    case Opcode::bitwise_xor: return Op::bit_xor;
    case Opcode::intdiv: return Op::div;
    case Opcode::logical_and: return Op::min;
    case Opcode::logical_left_shift: return Op::shift_left;
    case Opcode::logical_or: return Op::max;
    case Opcode::pow: return Op::pow;
    case Opcode::sub: return Op::sub;
    case Opcode::abs: return Op::abs;
    case Opcode::ceil: return Op::ceil;
    case Opcode::clz: return Op::leading_zeros;
    case Opcode::cos: return Op::cos;
    case Opcode::exp: return Op::exp;
    case Opcode::floor: return Op::floor;
    case Opcode::log: return Op::log;
    case Opcode::sin: return Op::sin;
    case Opcode::select: return Op::select;
    case Opcode::equal: return Op::equal;
    default: return std::nullopt;
  }
}

bool ignores_nan(const Call& call) {
  return call.attributes.nan_mode == NanMode::ignore && is_float(call.input_info(0).element);
}

Value unless_nan(Builder& b, Value x, Value otherwise) {
  return b.apply(Op::select, {b.apply(Op::equal, {x, x}), x, otherwise});
}

Value clamp(Call& call) {
  const double low = call.attributes.min_val;
  const double high = call.attributes.max_val;
  const Value x = call.input();
  if (is_integer(call.dtype(x))) {
    if (const std::optional<Value> narrowed = narrowed_saturation(call, x, low, high)) return *narrowed;
  }
  return call.clamp(ignores_nan(call) ? unless_nan(call, x, call.scalar(DType::f32, low)) : x, low, high);
}

Value extreme(Call& call, Op op) {
  const Value x = call.input(0);
  const Value y = call.input(1);
  return ignores_nan(call) ? call.apply(op, {unless_nan(call, x, y), unless_nan(call, y, x)}) : call.apply(op, {x, y});
}

Value multiply(Call& call) {
  const auto product_in = [&](DType dtype) {
    return call.apply(Op::mul, {call.cast(call.input(0), dtype), call.cast(call.input(1), dtype)});
  };
  if (is_float(call.output_info().element)) return product_in(DType::f32);
  if (call.known_integers(2) == Ints{0}) return product_in(DType::i32);
  const Value product = product_in(DType::i64);
  return rounding_shift(call, product, call.cast(call.reshape(call.input(2), {}), DType::i64));
}

Value shift_arithmetically(Call& call) {
  const Value x = call.input(0);
  const Value count = call.input(1);
  const Value shifted = call.apply(Op::shift_right, {x, count});
  if (!call.attributes.round) return shifted;
  // The last bit to be shifted out, if there is one.
  const Value last = call.apply(Op::shift_right, {x, call.apply(Op::sub, count, 1)});
  return call.apply(Op::add, {shifted, call.apply(Op::bit_and, {last, call.clamp(count, 0, 1)})});
}

Value shift_logically(Call& call) {
  const DType bits = unsigned_of(call.output_dtype());
  return call.apply(Op::shift_right, {call.cast(call.input(0), bits), call.cast(call.input(1), bits)});
}

Value negate(Call& call) {
  if (is_float(call.output_info().element)) return call.apply(Op::neg, {call.input()});
  const Value negated = call.apply(Op::neg, {centred(call, call.input(), zero_point(call, 1, DType::i32))});
  return saturated(call, negated, zero_point(call, 2, DType::i32), call.output_dtype());
}

std::optional<Value> compute(Call& call) {
  if (const std::optional<Op> op = counterpart(call.op.opcode)) {
    Values operands;
    for (size_t i = 0; i < call.op.inputs.size(); ++i) operands.push_back(call.input(i));
    return call.apply(*op, operands);
  }
  switch (call.op.opcode) {
    case Opcode::clamp: return clamp(call);
    case Opcode::arithmetic_right_shift: return shift_arithmetically(call);
    case Opcode::logical_right_shift: return shift_logically(call);
    case Opcode::logical_xor: return logical_not(call, call.apply(Op::equal, {call.input(0), call.input(1)}));
    case Opcode::maximum: return extreme(call, Op::max);
    case Opcode::minimum: return extreme(call, Op::min);
    case Opcode::mul: return multiply(call);
    case Opcode::bitwise_not: return call.apply(Op::bit_xor, call.input(), -1);
    case Opcode::logical_not: return logical_not(call, call.input());
    case Opcode::negate: return negate(call);
    case Opcode::reciprocal: return call.apply(Op::div, {call.scalar(DType::f32, 1), call.input()});
    case Opcode::rsqrt: return reciprocal_sqrt(call, call.input());
    case Opcode::greater: return call.apply(Op::less, {call.input(1), call.input(0)});
    case Opcode::greater_equal: return call.apply(Op::less_equal, {call.input(1), call.input(0)});
    default: return std::nullopt;
  }
}

}  // namespace

bool lower_elementwise(Call& call) {
  const std::optional<Value> result = compute(call);
  if (result) call.set_output(*result);
  return result.has_value();
}

}  // namespace kiln::tosa
