// Elementwise operators and reductions, one node at a time.
#include <algorithm>
#include <cmath>

#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

std::optional<Opcode> counterpart(Op op) {
  constexpr std::pair<Op, Opcode> kPairs[] = {
      {Op::abs, Opcode::abs},
      {Op::floor, Opcode::floor},
      {Op::ceil, Opcode::ceil},
      {Op::exp, Opcode::exp},
      {Op::log, Opcode::log},
      {Op::sin, Opcode::sin},
      {Op::cos, Opcode::cos},
      {Op::tanh, Opcode::tanh},
      {Op::sigmoid, Opcode::sigmoid},
      {Op::erf, Opcode::erf},
      {Op::add, Opcode::add},
      {Op::sub, Opcode::sub},
      {Op::pow, Opcode::pow},
      {Op::max, Opcode::maximum},
      {Op::min, Opcode::minimum},
      {Op::bit_and, Opcode::bitwise_and},
      {Op::bit_or, Opcode::bitwise_or},
      {Op::bit_xor, Opcode::bitwise_xor},
      {Op::reduce_sum, Opcode::reduce_sum},
      {Op::reduce_product, Opcode::reduce_product},
      {Op::reduce_max, Opcode::reduce_max},
      {Op::reduce_min, Opcode::reduce_min},
  };
  const auto* found = std::ranges::find(kPairs, op, &std::pair<Op, Opcode>::first);
  return found != std::end(kPairs) ? std::optional(found->second) : std::nullopt;
}

Opcode direct(Op op) {
  const std::optional<Opcode> opcode = counterpart(op);
  if (!opcode) internal_error("an operator was not expanded for TOSA");
  return *opcode;
}

/// Whether every implementation gives the same bits.
bool is_exact(Op op) {
  constexpr Op kInexact[] = {Op::div,  Op::sqrt,    Op::exp, Op::log, Op::sin,        Op::cos,
                             Op::tanh, Op::sigmoid, Op::erf, Op::pow, Op::reduce_sum, Op::reduce_product};
  return std::ranges::count(kInexact, op) == 0;
}

}  // namespace

void Translator::translate_elementwise(const Node& node) {
  const Value result = node.output();
  switch (node.op) {
    case Op::cast:
    case Op::bitcast: return translate_cast(node);
    case Op::clamp: return translate_clamp(node);
    case Op::table: return translate_table(node);
    case Op::rescale: return translate_rescale(node);
    case Op::equal:
    case Op::less:
    case Op::less_equal: return define(result, {comparison(node)});
    default: break;
  }
  if (node.op == Op::select) {
    const auto [never, always] = std::pair{ranges_[node.inputs[0].id].high == 0, ranges_[node.inputs[0].id].low == 1};
    const Value certain = node.inputs[always ? 1 : 2];
    if ((never || always) && extents(certain) == extents(result)) {
      ranges_[result.id] = ranges_[certain.id];
      return define(result, held(certain));
    }
    define_native(result,
                  map(Opcode::select, {native(node.inputs[0]), native(node.inputs[1]), native(node.inputs[2])}));
  } else if (dtype(result) == DType::boolean) {
    define(result, {map(node.op == Op::max ? Opcode::logical_or : Opcode::logical_and,
                        {native(node.inputs[0]), native(node.inputs[1])})});
  } else if (is_float(dtype(result))) {
    define(result, {float_operation(node)});
  } else {
    define_computed(node, integer_operation(node));
  }
}

void Translator::note_rounding(Value real) {
  if (known_[real.id].approximate)
    note_inexact(
        "it rounds a float that TOSA computes another way, with a reciprocal for a quotient or sums in any order");
}

TensorId Translator::comparison(const Node& node) {
  const TensorId a = wide(node.inputs[0]);
  const TensorId b = wide(node.inputs[1]);
  if (element(a) == Element::boolean) {
    if (number_of(node.inputs[1]) == 0) return map(Opcode::logical_not, {a});
    return map(Opcode::logical_not, {map(Opcode::logical_xor, {a, b})});
  }
  if (node.op == Op::equal) return map(Opcode::equal, {a, b});
  return map(node.op == Op::less ? Opcode::greater : Opcode::greater_equal, {b, a});
}

TensorId Translator::float_operation(const Node& node) {
  const TensorId x = native(node.inputs[0]);
  bool& approximate = known_[node.output().id].approximate;
  if (node.op == Op::div) {
    if (const Tensor* divisor = graph_.constant(node.inputs[1])) {
      std::vector<double> values = divisor->reals();
      for (double& value : values) {
        int exponent = 0;
        approximate = approximate || std::abs(std::frexp(value, &exponent)) != 0.5;
        value = 1 / value;
      }
      return multiply(x, constant(element(x), Tensor::of_reals(storage_of(element(x)), divisor->extents(), values)));
    }
    approximate = true;
    const Node* root = graph_.producer(node.inputs[1], Op::sqrt);
    const TensorId inverse = root != nullptr ? map(Opcode::rsqrt, {native(root->inputs[0])})
                                             : map(Opcode::reciprocal, {native(node.inputs[1])});
    return number_of(node.inputs[0]) == 1 ? inverse : multiply(x, inverse);
  }
  if (node.op == Op::floor || node.op == Op::ceil) note_rounding(node.inputs[0]);
  approximate = approximate || !is_exact(node.op);
  if (node.op == Op::neg) return negate(x);
  if (node.op == Op::sqrt) return map(Opcode::reciprocal, {map(Opcode::rsqrt, {x})});
  if (node.inputs.size() == 1) return map(direct(node.op), {x});
  const TensorId y = native(node.inputs[1]);
  return node.op == Op::mul ? multiply(x, y) : map(direct(node.op), {x, y});
}

TensorId Translator::shift_count(const Node& shift) {
  const auto most = static_cast<double>(std::min<int64_t>(8 * size_of(dtype(shift.output())), 32) - 1);
  TensorId count = wide(shift.inputs[1]);
  if (ranges_[shift.inputs[1].id].low < 0) count = map(Opcode::maximum, count, 0);
  return ranges_[shift.inputs[1].id].high > most ? map(Opcode::minimum, count, most) : count;
}

TensorId Translator::integer_operation(const Node& node) {
  const TensorId x = wide(node.inputs[0]);
  switch (node.op) {
    case Op::neg: return negate(x);
    case Op::abs: return map(Opcode::abs, {x});
    case Op::mul: return multiply(x, wide(node.inputs[1]));
    case Op::shift_left: return map(Opcode::logical_left_shift, {x, shift_count(node)});
    case Op::shift_right: return map(Opcode::arithmetic_right_shift, {x, shift_count(node)});
    case Op::leading_zeros: {
      const auto missing_bits = static_cast<double>(32 - 8 * size_of(dtype(node.output())));
      const TensorId zeros = map(Opcode::clz, {x});
      if (missing_bits == 0) return zeros;
      return map(Opcode::select, {map(Opcode::equal, zeros, 0), zeros, map(Opcode::sub, zeros, missing_bits)});
    }
    case Op::div: {
      const TensorId y = wide(node.inputs[1]);
      if (ranges_[node.inputs[1].id].low > 0 || ranges_[node.inputs[1].id].high < 0) return map(Opcode::intdiv, {x, y});
      const TensorId is_zero = map(Opcode::equal, y, 0);
      return map(Opcode::select, {is_zero, y, map(Opcode::intdiv, {x, map(Opcode::select, {is_zero, like(y, 1), y})})});
    }
    default: return map(direct(node.op), {x, wide(node.inputs[1])});
  }
}

void Translator::translate_cast(const Node& node) {
  const Value from = node.inputs[0];
  const Value to = node.output();
  const Element stored = native_form(dtype(to)).first;
  if (dtype(from) == dtype(to)) return define(to, held(from));
  if (is_integer(dtype(from)) && is_integer(dtype(to)))
    return may_wrap_ ? define_computed(node, wide(from)) : define(to, held(from));
  if (node.op == Op::bitcast)
    unsupported("TOSA cannot read a float's bits as an integer, or the reverse; cast the values instead");
  if (dtype(to) == DType::boolean) {
    const TensorId x = wide(from);
    return define(to, {is_float(dtype(from)) ? map(Opcode::logical_not, {map(Opcode::equal, x, 0)}) : cast(x, stored)});
  }
  if (dtype(from) == DType::boolean) {
    const TensorId x = native(from);
    if (is_integer(dtype(to))) return define(to, {cast(x, stored)});
    return define(to, {map(Opcode::select, {x, number(stored, 1, rank(x)), number(stored, 0, rank(x))})});
  }
  if (is_integer(dtype(from))) {
    const Held x = held(from);
    // The offset goes on as a float, so that a float model needs no integer operators.
    if (!is_narrow(x) || stored != Element::fp32) return define(to, {cast(wide(from), stored)});
    const TensorId real = cast(x.tensor, stored);
    return define(to, {x.offset == 0 ? real : map(Opcode::add, real, static_cast<double>(x.offset))});
  }
  TensorId x = native(from);
  if (is_float(dtype(to))) return define(to, {cast(cast(x, Element::fp32), stored)});

  // CAST saturates, but it rounds to nearest and takes no NaN.
  note_rounding(from);
  x = map(Opcode::select,
          {map(Opcode::greater, x, 0), map(Opcode::floor, {x}),
           map(Opcode::select, {map(Opcode::greater, {like(x, 0), x}), map(Opcode::ceil, {x}), like(x, 0)})});
  if (is_signed_integer(dtype(to)) || size_of(dtype(to)) >= 4) return define_computed(node, cast(x, stored));
  const auto offset = static_cast<double>(native_form(dtype(to)).second);
  define_native(to, cast(map(Opcode::sub, cast(x, Element::fp32), offset), stored));
}

void Translator::translate_clamp(const Node& node) {
  const auto [low, high] = node.attrs<ClampAttrs>();
  const Value input = node.inputs[0];
  if (is_float(dtype(input)))
    return define(node.output(), {map(Opcode::clamp, {native(input)}, {.min_val = low, .max_val = high})});
  const Interval range = ranges_[input.id];
  const Held x = held(input);
  if (lies_in(range, {low, high})) return define(node.output(), x);
  const Interval stored = range_of(storage_of(element(x.tensor)));
  const Interval bounds = {std::max(low - static_cast<double>(x.offset), stored.low),
                           std::min(high - static_cast<double>(x.offset), stored.high)};
  if (is_narrow(x) && bounds.low <= bounds.high)
    return define(node.output(),
                  {map(Opcode::clamp, {x.tensor}, {.min_val = bounds.low, .max_val = bounds.high}), x.offset});
  TensorId result = wide(input);
  if (low > range.low) result = map(Opcode::maximum, result, low);
  define_computed(node, high < range.high ? map(Opcode::minimum, result, high) : result);
}

void Translator::translate_table(const Node& node) {
  const Tensor& entries = node.attrs<TableAttrs>().entries;
  const auto [stored, offset] = native_form(entries.dtype());
  std::vector<double> values = entries.reals();
  for (double& value : values) value -= static_cast<double>(offset);
  const TensorId table = constant(stored, Tensor::of_reals(storage_of(stored), entries.extents(), values));
  const TensorId x = native(node.inputs[0]);
  define_native(node.output(), stored == Element::int8 ? emit(Opcode::table, {x, table}, stored, shape(x))
                                                       : gather(table, widen({x, -INT8_MIN}), 0, shape(x)));
}

void Translator::translate_reduction(const Node& node) {
  if (fold_arg_extreme(node)) return;
  const bool orders = node.op == Op::reduce_max || node.op == Op::reduce_min;
  Held x = orders ? movable(node.inputs[0]) : Held{wide(node.inputs[0])};
  Opcode opcode = direct(node.op);
  if (element(x.tensor) == Element::boolean)
    opcode = node.op == Op::reduce_max ? Opcode::reduce_any : Opcode::reduce_all;
  for (const int64_t axis : node.attrs<AxesAttrs>().axes) {
    Ints result = shape(x.tensor);
    if (std::exchange(result[axis], 1) != 1)
      x.tensor = emit(opcode, {x.tensor}, element(x.tensor), result, {.axis = axis});
  }
  known_[node.output().id].approximate |= !orders && is_float(dtype(node.output()));
  orders ? define(node.output(), x) : define_computed(node, x.tensor);
}

/// The lowest position at which an element equals the extreme of all that are numbers.
bool Translator::fold_arg_extreme(const Node& node) {
  const Ints& axes = node.attrs<AxesAttrs>().axes;
  const Node* choice = graph_.producer(node.inputs[0], Op::select);
  const Node* test = choice != nullptr ? graph_.producer(choice->inputs[0], Op::equal) : nullptr;
  const Node* extreme = test != nullptr ? graph_.producer(test->inputs[1]) : nullptr;
  if (node.op != Op::reduce_min || axes.size() != 1 || extreme == nullptr ||
      (extreme->op != Op::reduce_max && extreme->op != Op::reduce_min) || extreme->attrs<AxesAttrs>().axes != axes) {
    return false;
  }
  const Value x = test->inputs[0];
  const int64_t axis = axes[0];
  const Node* numbers = graph_.producer(extreme->inputs[0], Op::select);
  const Node* is_number = numbers != nullptr ? graph_.producer(numbers->inputs[0], Op::equal) : nullptr;
  const bool skips_nans = is_number != nullptr && is_number->inputs == Values{x, x} && numbers->inputs[1] == x;
  const Tensor* positions = graph_.constant(choice->inputs[1]);
  if ((is_float(dtype(x)) ? !skips_nans
                          : extreme->inputs[0] != x || size_of(dtype(x)) > 2 || dtype(x) == DType::boolean) ||
      positions == nullptr || positions->extents()[axis] != positions->size() ||
      positions->integers() != iota(extents(x)[axis]) || number_of(choice->inputs[2]) != INT32_MAX ||
      extents(x) != extents(choice->output())) {
    return false;
  }
  TensorId keys = native(x);
  if (extreme->op == Op::reduce_min) keys = is_float(dtype(x)) ? negate(keys) : map(Opcode::bitwise_not, {keys});
  Ints result = extents(x);
  result.erase(result.begin() + axis);
  const TensorId found =
      emit(Opcode::argmax, {keys}, Element::int32, result, {.axis = axis, .nan_mode = NanMode::ignore});
  define(node.output(), {reshape(found, extents(node.output()))});
  ranges_[node.output().id] = {0, static_cast<double>(positions->size() - 1)};
  return true;
}

}  // namespace kiln::tosa
