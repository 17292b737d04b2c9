#include <algorithm>
#include <cmath>
#include <limits>

#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

using Result = std::optional<Value>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value clamp(Rewriter& r, Value x, double low, double high) {
  if (const Node* inner = r.sole_producer(x, Op::clamp)) {
    const auto [inner_low, inner_high] = inner->attrs<ClampAttrs>();
    r.absorb(*inner);
    return r.clamp(inner->inputs[0], std::clamp(inner_low, low, high), std::clamp(inner_high, low, high));
  }
  return low <= lowest_of(r.dtype(x)) && high >= highest_of(r.dtype(x)) ? x : r.clamp(x, low, high);
}

/// Only for powers of two, whose reciprocals are exact: 41 * (1 / 41) is below 1, and a floor may follow.
Result divide_by_constant(Rewriter& r, Value x, const Tensor& divisor) {
  if (divisor.dtype() != DType::f32) return std::nullopt;
  std::vector<double> values = divisor.reals();
  for (double& value : values) {
    int exponent = 0;
    if (std::abs(std::frexp(value, &exponent)) != 0.5 || std::abs(exponent) > 120) return std::nullopt;
    value = 1 / value;
  }
  return r.apply(Op::mul, {x, r.constant(Tensor::of_reals(DType::f32, divisor.extents(), values))});
}

/// A norm divides many elements by one root. Its reciprocal cannot overflow, and nothing expects an exact quotient.
Result divide_by_root(Rewriter& r, Value x, Value divisor) {
  if (r.graph().producer(divisor, Op::sqrt) == nullptr || r.type(divisor) == r.result_type()) return std::nullopt;
  return r.apply(Op::mul, {x, r.apply(Op::div, {r.scalar(r.dtype(x), 1), divisor})});
}

/// GELU is spelled with erf(x / sqrt(2)), and erf hides the last bit of its operand.
Result erf_of_quotient(Rewriter& r, Value x) {
  const Node* quotient = r.sole_producer(x, Op::div);
  const Tensor* divisor = quotient != nullptr ? r.graph().constant(quotient->inputs[1]) : nullptr;
  if (divisor == nullptr || divisor->size() != 1 || !(std::abs(std::log2(std::abs(divisor->real(0)))) < 64))
    return std::nullopt;
  r.absorb(*quotient);
  return r.apply(Op::erf, {r.apply(Op::mul, quotient->inputs[0], 1 / divisor->real(0))});
}

Result subtract_constant(Rewriter& r, Value x, const Tensor& subtrahend) {
  if (!is_float(subtrahend.dtype())) return std::nullopt;
  std::vector<double> values = subtrahend.reals();
  for (double& value : values) value = -value;
  return r.apply(Op::add, {x, r.constant(Tensor::of_reals(subtrahend.dtype(), subtrahend.extents(), values))});
}

Result with_one_number(Rewriter& r, Op op, Value x, double number) {
  if ((op == Op::add || op == Op::sub) && number == 0) return x;
  if ((op == Op::mul || op == Op::div || op == Op::pow) && number == 1) return x;
  if (op == Op::pow && number == 2) return r.apply(Op::mul, {x, x});
  if (op == Op::max && r.dtype(x) != DType::boolean) return clamp(r, x, number, kInfinity);
  if (op == Op::min && r.dtype(x) != DType::boolean) return clamp(r, x, -kInfinity, number);
  return std::nullopt;
}

/// Integers wrap, so their constants can be gathered without changing a bit.
Result add_integers(Rewriter& r, Value x, const Tensor& addend) {
  const Node* inner = r.sole_producer(x, Op::add);
  const Tensor* earlier = inner != nullptr ? r.graph().constant(inner->inputs[1]) : nullptr;
  if (earlier == nullptr) return std::nullopt;
  const Tensor total = evaluate_node({Op::add}, {*earlier, addend})[0];
  r.absorb(*inner);
  if (total.uniform_value() == 0 && r.type(inner->inputs[0]) == r.result_type()) return inner->inputs[0];
  return r.apply(Op::add, {inner->inputs[0], r.constant(total)});
}

Result arithmetic(Rewriter& r, const Node& node) {
  Value x = node.inputs[0];
  Value y = node.inputs[1];
  const bool commutes = node.op == Op::add || node.op == Op::mul || node.op == Op::max || node.op == Op::min;
  const bool swapped = commutes && r.graph().constant(x) != nullptr && r.graph().constant(y) == nullptr;
  if (swapped) std::swap(x, y);

  const Tensor* constant = r.graph().constant(y);
  if (constant == nullptr) return node.op == Op::div ? divide_by_root(r, x, y) : std::nullopt;
  if (const std::optional<double> number = constant->uniform_value(); number && r.type(x) == r.result_type()) {
    if (const Result result = with_one_number(r, node.op, x, *number)) return result;
  }
  if (node.op == Op::add && is_integer(constant->dtype())) {
    if (const Result result = add_integers(r, x, *constant)) return result;
  }
  if (node.op == Op::div) return divide_by_constant(r, x, *constant);
  if (node.op == Op::sub) return subtract_constant(r, x, *constant);
  return swapped ? Result(r.apply(node.op, {x, y})) : std::nullopt;
}

/// A dead channel's multiplier is 0, so its shift is free. Kernels are quicker if all shifts are to the right.
Result rescale(Rewriter& r, const Node& node) {
  const Tensor* multipliers = r.graph().constant(node.inputs[1]);
  const Tensor* shifts = r.graph().constant(node.inputs[2]);
  if (multipliers == nullptr || shifts == nullptr || multipliers->extents() != shifts->extents()) return std::nullopt;
  Ints values = shifts->integers();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = multipliers->integer(i) == 0 ? -31 : values[i];
  if (values == shifts->integers()) return std::nullopt;
  return r.emit(
      node.op, {node.inputs[0], node.inputs[1], r.constant(Tensor::of_integers(DType::i32, shifts->extents(), values))},
      node.attributes);
}

Value reshape(Rewriter& r, Value x) {
  if (const Node* inner = r.graph().producer(x, Op::reshape)) x = inner->inputs[0];
  return r.reshape(x, r.result_type().shape);
}

Value transpose(Rewriter& r, Value x, Ints axes) {
  if (const Node* inner = r.graph().producer(x, Op::transpose)) {
    for (int64_t& axis : axes) axis = inner->attrs<AxesAttrs>().axes[axis];
    x = inner->inputs[0];
  }
  Ints moved = axes;
  std::erase_if(moved, [&](int64_t axis) { return r.shape(x)[axis] == 1; });
  return std::ranges::is_sorted(moved) ? reshape(r, x) : r.transpose(x, std::move(axes));
}

/// A window that covers the whole image once is a reduction.
Result pool(Rewriter& r, const Node& node) {
  const auto& window = node.attrs<WindowAttrs>();
  const Shape& image = r.shape(node.inputs[0]);
  const bool unpadded = window.pad_before == Shape{0, 0} && window.pad_after == Shape{0, 0};
  if (!unpadded || to_shape(window.size) != Shape{image[1], image[2]}) return std::nullopt;
  return r.reduce(node.op == Op::max_pool ? Op::reduce_max : Op::reduce_sum, node.inputs[0], {1, 2});
}

Result simplify_node(Rewriter& r, const Node& node) {
  if (node.inputs.empty()) return std::nullopt;
  const Value x = node.inputs[0];
  const Result unchanged = r.type(x) == r.result_type() ? Result(x) : std::nullopt;
  if (family_of(node.op) == Family::reduction) return unchanged;
  switch (node.op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
    case Op::pow:
    case Op::max:
    case Op::min: return arithmetic(r, node);
    case Op::clamp: return clamp(r, x, node.attrs<ClampAttrs>().low, node.attrs<ClampAttrs>().high);
    case Op::erf: return erf_of_quotient(r, x);
    case Op::rescale: return rescale(r, node);
    case Op::reshape: return reshape(r, x);
    case Op::transpose: return transpose(r, x, node.attrs<AxesAttrs>().axes);
    case Op::max_pool:
    case Op::sum_pool: return pool(r, node);
    case Op::slice: {
      const auto& slice = node.attrs<SliceAttrs>();
      return slice.steps == Ints(r.rank(x), 1) && slice.starts == Shape(r.rank(x), 0) ? unchanged : std::nullopt;
    }
    case Op::ensure_shape:
    case Op::cast:
    case Op::broadcast:
    case Op::pad:
    case Op::concat: return unchanged;
    default: return std::nullopt;
  }
}

}  // namespace

Graph simplify(const Graph& graph) { return rewrite(graph, simplify_node); }

}  // namespace kiln
