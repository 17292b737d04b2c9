#include <algorithm>
#include <cmath>

#include "ir/composites.h"
#include "ir/infer.h"
#include "ir/symbols.h"
#include "passes/rewriter.h"
#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

/// Each of the largest elements takes a dozen operators to pick.
constexpr int64_t kMostPicks = 128;

Value positions(Builder& b, int64_t count, Ints extents) {
  return b.constant(Tensor::of_integers(DType::i32, std::move(extents), iota(count)));
}

Value is_odd(Builder& b, Value whole) {
  const Value half = b.apply(Op::mul, whole, 0.5);
  return b.apply(Op::less, {b.apply(Op::floor, {half}), half});
}

Value round_to_even(Builder& b, Value x) {
  const Value below = b.apply(Op::floor, {x});
  const Value fraction = b.apply(Op::sub, {x, below});
  const Value breaks_tie = b.apply(Op::min, {b.apply(Op::equal, fraction, 0.5), is_odd(b, below)});
  const Value goes_up = b.apply(Op::max, {b.apply(Op::less, {b.scalar(b.dtype(x), 0.5), fraction}), breaks_tie});
  return b.apply(Op::select, {goes_up, b.apply(Op::add, below, 1), below});
}

/// A product with a reciprocal can fall just short of a whole quotient, which the remainder shows.
std::optional<Value> floor_of_quotient(Builder& b, Value quotient) {
  const Node* division = b.graph().producer(quotient, Op::div);
  if (division == nullptr) return std::nullopt;
  const Value y = division->inputs[1];
  const Value guess = b.apply(Op::floor, {quotient});
  const Value rest = b.apply(Op::sub, {division->inputs[0], b.apply(Op::mul, {guess, y})});
  const Value toward_y = b.apply(Op::select, {b.apply(Op::less, y, 0), b.apply(Op::neg, {rest}), rest});
  const Value raised = b.apply(
      Op::select, {b.apply(Op::less_equal, {b.apply(Op::abs, {y}), toward_y}), b.apply(Op::add, guess, 1), guess});
  return b.apply(Op::select, {b.apply(Op::less, toward_y, 0), b.apply(Op::sub, guess, 1), raised});
}

/// A remainder is found by long division in float64. Without that type, the last digit has to take it all.
bool removes_high_digit(const Rewriter& r) {
  constexpr double kLeastPlace = 0x1p24;
  const kiln::Graph& graph = r.old_graph();
  const auto operand = [&](const Node* node, size_t index, Op op) -> const Node* {
    if (node == nullptr) return nullptr;
    const Node* reshape = graph.producer(node->inputs[index], Op::reshape);
    return graph.producer(reshape != nullptr ? reshape->inputs[0] : node->inputs[index], op);
  };
  const Node* multiple = operand(&r.old_node(), 1, Op::mul);
  const Node* unit = operand(multiple, 1, Op::mul);
  const Tensor* place = unit != nullptr ? graph.constant(unit->inputs[1]) : nullptr;
  return place != nullptr && place->dtype() == DType::f64 && place->uniform_value() >= kLeastPlace &&
         operand(operand(operand(multiple, 0, Op::floor), 0, Op::div), 1, Op::mul) == unit;
}

/// Whether a float's bits are negative as an integer: -0 shows its sign in its reciprocal.
std::optional<Value> sign_bit(Builder& b, const Node& test) {
  const Node* bits = b.graph().producer(test.inputs[0], Op::bitcast);
  const Tensor* bound = b.graph().constant(test.inputs[1]);
  if (bits == nullptr || !is_float(b.dtype(bits->inputs[0])) || !is_signed_integer(b.dtype(test.inputs[0])) ||
      bound == nullptr || bound->size() != 1 || bound->uniform_value() != 0) {
    return std::nullopt;
  }
  const Value x = bits->inputs[0];
  return b.apply(Op::less, b.apply(Op::add, {x, b.apply(Op::div, {b.scalar(b.dtype(x), 1), x})}), 0);
}

/// The mean of int32 values, whose sum needs int64: quotients and remainders are summed apart.
std::optional<Value> integer_mean(Builder& b, const Node& division) {
  constexpr double kMostValues = 46340;  // The remainders' sum is below the square of this.
  const Node* sum = b.graph().producer(division.inputs[0], Op::reduce_sum);
  const Node* widened = sum != nullptr ? b.graph().producer(sum->inputs[0], Op::cast) : nullptr;
  const Tensor* divisor = b.graph().constant(division.inputs[1]);
  if (widened == nullptr || divisor == nullptr || divisor->size() != 1 || divisor->dtype() != DType::i64 ||
      b.dtype(widened->inputs[0]) != DType::i32)
    return std::nullopt;
  const double count = divisor->real(0);
  if (count > kMostValues ||
      element_count(b.shape(sum->inputs[0])) != element_count(b.shape(sum->output())) * divisor->integer(0))
    return std::nullopt;
  const auto divide = [&](Value x) {
    const Value quotient = b.apply(Op::div, x, count);
    return std::pair{quotient, b.apply(Op::sub, {x, b.apply(Op::mul, quotient, count)})};
  };
  const auto total = [&](Value x) { return b.emit(Op::reduce_sum, {x}, sum->attributes); };
  const auto [quotients, remainders] = divide(widened->inputs[0]);
  const auto [carry, rest] = divide(total(remainders));
  const Value mean = b.apply(Op::add, {total(quotients), carry});
  // Truncation goes one step toward zero if the rest has the other sign.
  const Value side = b.clamp(mean, -1, 1);
  const Value is_against = b.apply(Op::less, b.apply(Op::mul, {side, rest}), 0);
  return b.cast(b.apply(Op::select, {is_against, b.apply(Op::sub, {mean, side}), mean}), DType::i64);
}

/// POW takes no negative base, and of 0 only positive powers.
std::optional<Value> power(Builder& b, Value x, Value y) {
  const Tensor* base = b.graph().constant(x);
  if (base != nullptr && base->uniform_value() > 0) return std::nullopt;
  const Tensor* exponents = b.graph().constant(y);
  const std::optional<double> exponent =
      exponents != nullptr && exponents->size() == 1 ? exponents->uniform_value() : std::nullopt;
  if (exponent == 2) return b.apply(Op::mul, {x, x});
  if (exponent == 3) return b.apply(Op::mul, {b.apply(Op::mul, {x, x}), x});
  const Value one = b.scalar(b.dtype(x), 1);
  const Value is_zero = b.apply(Op::equal, x, 0);
  const Value magnitude = b.apply(Op::pow, {b.apply(Op::select, {is_zero, one, b.apply(Op::abs, {x})}), y});
  const Value of_negative =
      b.apply(Op::select, {b.apply(Op::equal, {b.apply(Op::floor, {y}), y}),
                           b.apply(Op::select, {is_odd(b, y), b.apply(Op::neg, {magnitude}), magnitude}),
                           b.scalar(b.dtype(x), NAN)});
  const Value of_zero = b.apply(Op::select, {b.apply(Op::less, y, 0), b.scalar(b.dtype(x), HUGE_VAL),
                                             b.cast(b.apply(Op::equal, y, 0), b.dtype(x))});
  return b.apply(Op::select,
                 {is_zero, of_zero, b.apply(Op::select, {b.apply(Op::less, x, 0), of_negative, magnitude})});
}

/// Folds each element with all before it, in a number of rounds that grows with the logarithm of the length.
Value scan(Builder& b, Op combiner, Value x, int64_t axis) {
  const int64_t length = b.shape(x)[axis].constant();
  for (int64_t distance = 1; distance < length; distance *= 2) {
    PadAttrs shift{Shape(b.rank(x), 0), Shape(b.rank(x), 0), identity_of(combiner, b.dtype(x))};
    shift.before[axis] = distance;
    x = b.apply(combiner, {x, b.emit(Op::pad, {b.slice(x, axis, 0, length - distance)}, shift)});
  }
  return x;
}

Value integer_product(Builder& b, Value x, const Ints& axes) {
  for (const int64_t axis : axes) x = b.slice(scan(b, Op::mul, x, axis), axis, b.shape(x)[axis] - 1, 1);
  return x;
}

/// SCATTER only replaces, and only rows that are distinct. Otherwise every row looks at every update.
std::optional<Value> scatter(Builder& b, const Node& node) {
  const auto [data, indices, updates] = std::tuple{node.inputs[0], node.inputs[1], node.inputs[2]};
  const Update update = node.attrs<ScatterAttrs>().update;
  const int64_t count = b.shape(indices)[0].constant();
  const int64_t rows = b.shape(data)[0].constant();
  if (count == 0) return data;
  const Tensor* known = b.graph().constant(indices);
  const Ints places = known != nullptr ? known->integers() : Ints{};
  const bool distinct = count == 1 || std::ssize(std::set(places.begin(), places.end())) == count;
  if (update == Update::replace && distinct && b.dtype(data) != DType::boolean) return std::nullopt;

  const Value hits = b.apply(Op::equal, {b.reshape(indices, {count, 1, 1}), positions(b, rows, {1, rows, 1})});
  if (update == Update::replace) {
    const Value order = b.apply(Op::select, {hits, positions(b, count, {count, 1, 1}), b.scalar(DType::i32, -1)});
    const Value last = b.reshape(b.reduce(Op::reduce_max, order, {0}), {rows, 1});
    return b.apply(Op::select, {b.apply(Op::less, last, 0), data,
                                b.gather(updates, b.reshape(b.apply(Op::max, last, 0), {rows}), 0)});
  }
  constexpr Op kReductions[] = {Op::reduce_sum, Op::reduce_product, Op::reduce_max, Op::reduce_min};
  const Op reduction = kReductions[static_cast<size_t>(update) - 1];
  const Value nothing = b.scalar(b.dtype(data), identity_of(combiner_of(reduction), b.dtype(data)));
  const Value spread = b.apply(Op::select, {hits, b.reshape(updates, {count, 1, b.shape(data)[1]}), nothing});
  const bool multiplies_integers = reduction == Op::reduce_product && !is_float(b.dtype(data));
  const Value folded = multiplies_integers ? integer_product(b, spread, {0}) : b.reduce(reduction, spread, {0});
  return b.apply(combiner_of(reduction), {data, b.reshape(folded, b.shape(data))});
}

Value convolve_groups(Builder& b, const Node& node) {
  WindowAttrs window = node.attrs<WindowAttrs>();
  const int64_t groups = std::exchange(window.groups, 1);
  const Dim depth = b.shape(node.inputs[1])[3];
  const Dim filters = floor_div(b.shape(node.inputs[1])[0], groups);
  Values parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back(
        b.emit(Op::conv,
               {b.slice(node.inputs[0], 3, depth * group, depth), b.slice(node.inputs[1], 0, filters * group, filters)},
               window));
  return b.concat(parts, 3);
}

/// TRANSPOSE_CONV2D has no dilation, so the gaps go into the filter.
Value convolve_with_gaps(Builder& b, const Node& node) {
  WindowAttrs window = node.attrs<WindowAttrs>();
  const Shape f = b.shape(node.inputs[1]);
  const auto [rows, columns] = std::pair{window.dilations[0], window.dilations[1]};
  const PadAttrs gaps{Shape(6, 0), {0, 0, rows - 1, 0, columns - 1, 0}, static_cast<double>(window.weight_zero_point)};
  const Value padded = b.emit(Op::pad, {b.reshape(node.inputs[1], {f[0], f[1], 1, f[2], 1, f[3]})}, gaps);
  window.size = {window_span(window, 0), window_span(window, 1)};
  window.dilations = {1, 1};
  const Value filter = b.reshape(padded, {f[0], f[1] * rows, f[2] * columns, f[3]});
  return b.emit(node.op, {node.inputs[0], b.slice(b.slice(filter, 1, 0, window.size[0]), 2, 0, window.size[1])},
                window);
}

bool is_static_node(const Rewriter& r, const Node& node) {
  Symbols symbols;
  collect_symbols(r.old_graph(), r.old_node(), symbols);
  for (const Value input : node.inputs) collect_symbols(r.shape(input), symbols);
  const auto is_empty = [&](Value output) { return element_count(r.old_graph().type(output).shape) == 0; };
  return symbols.empty() && std::ranges::none_of(r.old_node().outputs, is_empty);
}

std::optional<Value> expand_node(Rewriter& r, const Node& node) {
  if (node.inputs.empty() || !node.regions.empty() || !is_static_node(r, node)) return std::nullopt;
  const Value x = node.inputs[0];
  const bool has_counterpart = (node.op == Op::avg_pool && is_plain_pool(node.attrs<WindowAttrs>())) ||
                               (node.op == Op::resize && resize_operands(r.type(x), node.attrs<ResizeAttrs>()));
  if (family_of(node.op) == Family::composite && !has_counterpart)
    return decompose(r, node.op, node.inputs, node.attributes);
  switch (node.op) {
    case Op::floor: return floor_of_quotient(r, x);
    case Op::sub: return removes_high_digit(r) ? std::optional(r.broadcast(x, r.result_type().shape)) : std::nullopt;
    case Op::less: return sign_bit(r, node);
    case Op::div: return integer_mean(r, node);
    case Op::round: return round_to_even(r, x);
    case Op::pow: return power(r, x, node.inputs[1]);
    case Op::cumulative_sum: return scan(r, Op::add, x, node.attrs<AxisAttrs>().axis);
    case Op::scatter: return scatter(r, node);
    case Op::reduce_product:
      if (is_float(r.dtype(x)) || element_count(r.shape(x)) == 0) return std::nullopt;
      return integer_product(r, x, node.attrs<AxesAttrs>().axes);
    case Op::conv:
      if (node.attrs<WindowAttrs>().groups == 1 || r.shape(node.inputs[1])[3] == 1) return std::nullopt;
      return convolve_groups(r, node);
    case Op::conv_transpose:
      if (node.attrs<WindowAttrs>().dilations == Ints{1, 1}) return std::nullopt;
      return convolve_with_gaps(r, node);
    default: return std::nullopt;
  }
}

std::optional<Values> pick_largest(Rewriter& r, const Node& node) {
  if (node.op != Op::top_k || !is_static_node(r, node) || node.attrs<CountAttrs>().count.constant() > kMostPicks)
    return std::nullopt;
  const Value x = node.inputs[0];
  const int64_t axis = r.rank(x) - 1;
  const int64_t length = r.shape(x)[axis].constant();
  const Value places = positions(r, length, {length});
  const Value nowhere = r.scalar(DType::i32, static_cast<double>(length));
  const Value lowest =
      r.scalar(r.dtype(x), std::max<double>(lowest_of(r.dtype(x)), is_float(r.dtype(x)) ? -HUGE_VAL : INT32_MIN));
  Value rest = x;
  Value open_places = places;
  Values largest;
  Values indices;
  while (std::ssize(largest) < node.attrs<CountAttrs>().count.constant()) {
    largest.push_back(r.reduce(Op::reduce_max, rest, {axis}));
    // A NaN counts as the largest, and equals nothing.
    const Value is_largest = r.apply(
        Op::select,
        {r.apply(Op::equal, {rest, rest}), r.apply(Op::equal, {rest, largest.back()}), r.scalar(DType::boolean, 1)});
    indices.push_back(r.reduce(Op::reduce_min, r.apply(Op::select, {is_largest, open_places, nowhere}), {axis}));
    const Value is_picked = r.apply(Op::equal, {places, indices.back()});
    rest = r.apply(Op::select, {is_picked, lowest, rest});
    open_places = r.apply(Op::select, {is_picked, nowhere, open_places});
  }
  return Values{r.concat(largest, axis), r.concat(indices, axis)};
}

}  // namespace

kiln::Graph expand(const kiln::Graph& graph) { return rewrite(graph, expand_node, pick_largest); }

}  // namespace kiln::tosa
