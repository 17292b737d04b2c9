#include "import/onnx/sink_dequantization.h"

#include <algorithm>
#include <cmath>

#include "import/common/constants.h"
#include "import/common/contraction.h"
#include "import/onnx/integer_products.h"
#include "interpret/interpreter.h"

namespace kiln::onnx {
namespace {

using Result = std::optional<Affine>;

/// A contraction's sums and its bias each stay below this, so that their total fits in int32.
constexpr double kLargestSum = 0x1p30;

Tensor combine(Op op, const Tensor& a, const Tensor& b) { return evaluate_node({op}, {a, b})[0]; }

/// The numbers along one axis of a tensor of that rank, if they vary along no other than `from`.
std::optional<Tensor> moved_to_axis(const Tensor& numbers, int64_t from, int64_t to, int64_t rank) {
  Ints extents(rank, 1);
  if (const std::optional<double> number = numbers.uniform_value())
    return Tensor::filled(numbers.dtype(), extents, *number);
  if (from < 0 || numbers.extents()[from] != numbers.size()) return std::nullopt;
  extents[to] = numbers.size();
  return numbers.reshaped(extents);
}

/// A scale or an offset as it must be after a node that moves the elements of a tensor of the shape `before`.
std::optional<Tensor> after_movement(const Tensor& numbers, const Node& node, const Shape& before, const Shape& after) {
  if (node.op == Op::transpose) return evaluate_node({node.op, {}, node.attributes}, {numbers})[0];
  const auto from = std::ranges::find(numbers.extents(), numbers.size()) - numbers.extents().begin();
  for (int64_t to = 0; node.op == Op::reshape && from < std::ssize(before) && to < std::ssize(after); ++to) {
    const bool same_place =
        element_count({before.begin(), before.begin() + from}) == element_count({after.begin(), after.begin() + to});
    if (same_place && before[from] == after[to]) return moved_to_axis(numbers, from, to, std::ssize(after));
  }
  return moved_to_axis(numbers, -1, -1, std::ssize(after));
}

/// Whether the node's result is the same whether it comes before the dequantisation or after.
bool commutes(Rewriter& r, const Node& node, const Affine& x) {
  if (node.op == Op::transpose || node.op == Op::reshape) return true;
  // Sums are best scaled by the kernel that makes them.
  if (r.dtype(x.stored) == DType::i32) return false;
  const auto is_alike = [&](Value part) {
    const Result other = match_affine(r.graph(), part);
    return other && r.dtype(other->stored) == r.dtype(x.stored) && other->scale == x.scale && other->offset == x.offset;
  };
  const double zero_point = -x.offset.uniform_value().value_or(NAN);
  switch (node.op) {
    case Op::max_pool: return x.scale.uniform_value() > 0;
    case Op::concat: return std::ranges::all_of(node.inputs, is_alike);
    case Op::pad:
      return node.attrs<PadAttrs>().value == 0 && zero_point >= lowest_of(r.dtype(x.stored)) &&
             zero_point <= highest_of(r.dtype(x.stored));
    default: return family_of(node.op) == Family::view || node.op == Op::gather;
  }
}

Result move_stored(Rewriter& r, Node node, const Affine& x) {
  if (!commutes(r, node, x)) return std::nullopt;
  const std::optional<Tensor> offset = after_movement(x.offset, node, r.shape(x.stored), r.result_type().shape);
  const std::optional<Tensor> scale = after_movement(x.scale, node, r.shape(x.stored), r.result_type().shape);
  if (!offset || !scale) return std::nullopt;
  for (Value& input : node.inputs) {
    if (const Result part = match_affine(r.graph(), input)) input = part->stored;
  }
  if (auto* pad = std::get_if<PadAttrs>(&node.attributes)) pad->value = -offset->real(0);
  return Affine{r.emit(node.op, node.inputs, node.attributes), *offset, *scale};
}

/// The most that a byte can be from its zero point. Empty for other types, and for a zero point that is no byte.
std::optional<double> largest_factor(Rewriter& r, const Affine& x) {
  const DType dtype = r.dtype(x.stored);
  if (size_of(dtype) != 1 || x.offset.size() == 0) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(x.offset.reals());
  if (-highest < lowest_of(dtype) || -lowest > highest_of(dtype)) return std::nullopt;
  return std::max(highest_of(dtype) + highest, -(lowest_of(dtype) + lowest));
}

Result contract_stored(Rewriter& r, const Node& node, const Affine& x) {
  const Result weights = match_affine(r.graph(), node.inputs[1]);
  if (!weights) return std::nullopt;
  const Shape& filter = r.shape(weights->stored);
  const int64_t rank = r.result_type().rank();
  const bool windowed = node.op != Op::matmul;
  const int64_t channel_axis = windowed ? 0 : rank - (node.attrs<MatMulAttrs>().transposed_rhs ? 2 : 1);
  const Dim depth = windowed ? element_count({filter.begin() + 1, filter.end()}) : r.shape(x.stored).back();
  const std::optional<double> largest_input = largest_factor(r, x);
  const std::optional<double> largest_weight = largest_factor(r, *weights);
  const std::optional<Tensor> input_scale = moved_to_axis(x.scale, -1, -1, rank);
  const std::optional<Tensor> weight_scale = moved_to_axis(weights->scale, channel_axis, rank - 1, rank);
  if (!largest_input || !largest_weight || !input_scale || !weight_scale) return std::nullopt;
  if (*largest_input * *largest_weight * depth.range().high >= kLargestSum) return std::nullopt;

  const auto factor = [&](const Affine& operand) {
    return as_factor(r, operand.stored, r.apply(Op::neg, {r.constant(operand.offset)}));
  };
  const Factor lhs = factor(x);
  const Factor rhs = factor(*weights);
  Contraction contraction{node.op, lhs.value, rhs.value, node.attributes};
  contraction.set_zero_points(lhs.zero_point, rhs.zero_point);
  return Affine{contract(r, contraction), Tensor::filled(DType::i32, Ints(rank, 1), 0),
                combine(Op::mul, *input_scale, *weight_scale)};
}

bool holds_sums(const Graph& graph, Value stored) {
  const Node* node = graph.producer(stored);
  if (node != nullptr && family_of(node->op) == Family::view) return holds_sums(graph, node->inputs[0]);
  return node != nullptr && family_of(node->op) == Family::contraction;
}

/// A bias that is a whole number of the sums' steps, as a quantiser's is, joins them while they are integers.
Result add_to_sums(const Affine& sums, const Tensor& bias) {
  constexpr double kRoundingNoise = 0x1p-22;
  const Tensor steps = combine(Op::div, bias, sums.scale);
  std::vector<double> numbers = steps.reals();
  for (double& number : numbers) {
    const double whole = std::nearbyint(number);
    const bool fits = std::abs(number - whole) <= std::abs(whole) * kRoundingNoise && std::abs(whole) < kLargestSum;
    if (!fits) return std::nullopt;
    number = whole;
  }
  return Affine{sums.stored, Tensor::of_reals(DType::i32, steps.extents(), numbers), sums.scale};
}

Result with_constant(Rewriter& r, const Node& node, const Affine& x) {
  if (!holds_sums(r.graph(), x.stored) || r.type(node.inputs[0]) != r.result_type()) return std::nullopt;
  const std::optional<Tensor> constant = evaluate_constant(r.graph(), node.inputs[1]);
  if (!constant || constant->size() == 0 || std::ranges::count(constant->extents(), constant->size()) == 0)
    return std::nullopt;
  r.absorb(*r.graph().producer(node.inputs[0]));
  if (node.op == Op::mul) return Affine{x.stored, x.offset, combine(Op::mul, x.scale, *constant)};
  return x.offset.uniform_value() == 0 ? add_to_sums(x, *constant) : std::nullopt;
}

}  // namespace

std::optional<Value> sink_dequantization(Rewriter& r, const Node& node) {
  const Result x = node.inputs.empty() ? std::nullopt : match_affine(r.graph(), node.inputs[0]);
  if (!x || !is_finite(x->scale)) return std::nullopt;
  const auto sink = [&] {
    if (family_of(node.op) == Family::contraction) return contract_stored(r, node, *x);
    return node.op == Op::add || node.op == Op::mul ? with_constant(r, node, *x) : move_stored(r, node, *x);
  };
  const Result result = sink();
  return result ? std::optional(emit_affine(r, *result)) : std::nullopt;
}

bool is_finite(const Tensor& numbers) {
  return std::ranges::all_of(numbers.reals(), [](double number) { return std::isfinite(number); });
}

}  // namespace kiln::onnx
