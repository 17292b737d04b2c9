#include "tosa/legalize/ranges.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace kiln::tosa {
namespace {

Interval times(Interval a, Interval b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
Interval exactly(double value) { return {value, value}; }
double magnitude(Interval a) { return std::max(-a.low, a.high); }
Interval around_zero(double magnitude) { return {-magnitude, magnitude}; }
Interval truth(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0}; }

Interval powers_of_two(Interval counts, DType dtype, double sign) {
  const auto power = [&](double count) {
    return std::exp2(sign * std::clamp(count, 0.0, static_cast<double>(8 * size_of(dtype) - 1)));
  };
  return hull(exactly(power(counts.low)), exactly(power(counts.high)));
}

Interval range_of_constant(const Tensor& tensor) {
  // Looking through a large array of weights would take long, and tell little.
  constexpr int64_t kMostBytesRead = 4096;
  if (tensor.size() == 0 || (size_of(tensor.dtype()) == 1 && tensor.size() > kMostBytesRead))
    return range_of(tensor.dtype());
  const auto [low, high] = std::ranges::minmax(tensor.reals());
  return {low, high};
}

/// The most that the magnitudes of one sum's weights can add up to.
double weight_of_sums(const kiln::Graph& graph, const Node& node, Interval weights, double zero_point) {
  const Ints extents = graph.type(node.inputs[1]).extents();
  const bool by_rows = node.op != Op::matmul || node.attrs<MatMulAttrs>().transposed_rhs;
  const int64_t depth =
      node.op == Op::matmul ? graph.type(node.inputs[0]).extents().back() : product(std::span(extents).subspan(1));
  const Tensor* constant = graph.constant(node.inputs[1]);
  // Only the sums of 16-bit inputs come near the end of int32, where it pays to be precise.
  if (constant == nullptr || !by_rows || graph.type(node.inputs[0]).dtype != DType::i16)
    return static_cast<double>(depth) * magnitude({weights.low - zero_point, weights.high - zero_point});
  double heaviest = 0;
  for (int64_t first = 0; first < constant->size(); first += depth) {
    double sum = 0;
    for (int64_t i = first; i < first + depth; ++i) sum += std::abs(constant->real(i) - zero_point);
    heaviest = std::max(heaviest, sum);
  }
  return heaviest;
}

template <class Attrs>
Interval range_of_sums(const kiln::Graph& graph, const Node& node, Interval input, Interval weights) {
  const auto& attributes = node.attrs<Attrs>();
  const auto centre = static_cast<double>(attributes.input_zero_point);
  return around_zero(magnitude({input.low - centre, input.high - centre}) *
                     weight_of_sums(graph, node, weights, static_cast<double>(attributes.weight_zero_point)));
}

Interval range_of_arithmetic(const Node& node, DType dtype, Interval a, Interval b) {
  switch (node.op) {
    case Op::cast:
    case Op::bitcast: return dtype == DType::boolean ? range_of(dtype) : a;
    case Op::neg: return {-a.high, -a.low};
    case Op::abs: return {0, magnitude(a)};
    case Op::add: return {a.low + b.low, a.high + b.high};
    case Op::sub: return {a.low - b.high, a.high - b.low};
    case Op::mul: return times(a, b);
    case Op::div: return a.low >= 0 && b.low >= 0 ? Interval{0, a.high} : around_zero(magnitude(a));
    case Op::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::leading_zeros: return {0, static_cast<double>(8 * size_of(dtype))};
    case Op::shift_left: return times(a, powers_of_two(b, dtype, 1));
    case Op::shift_right: {
      const Interval scaled = times(a, powers_of_two(b, dtype, -1));
      return {std::floor(scaled.low), std::floor(scaled.high)};
    }
    case Op::clamp: {
      const auto [low, high] = node.attrs<ClampAttrs>();
      return {std::floor(std::clamp(a.low, low, high)), std::ceil(std::clamp(a.high, low, high))};
    }
    case Op::bit_and:
      if (a.low >= 0 || b.low >= 0) return {0, a.low >= 0 ? a.high : b.high};
      [[fallthrough]];
    case Op::bit_or:
    case Op::bit_xor: {
      const Interval both = hull(a, b);
      const double power = std::exp2(std::ceil(std::log2(std::max({-both.low, both.high + 1, 1.0}))));
      return {both.low < 0 ? -power : 0, power - 1};
    }
    case Op::equal: return truth(false, a.high < b.low || b.high < a.low);
    case Op::less: return truth(a.high < b.low, b.high <= a.low);
    case Op::less_equal: return truth(a.high <= b.low, b.high < a.low);
    default: return range_of(dtype);
  }
}

/// By how much an operand's magnitude can exceed the largest of the result's.
double excess(const kiln::Graph& graph, const Node& node, size_t operand) {
  switch (node.op) {
    case Op::reshape:
    case Op::transpose:
    case Op::broadcast:
    case Op::concat: return 0;
    case Op::add:
    case Op::sub:
    case Op::mul: {
      const Tensor* other = graph.constant(node.inputs[1 - operand]);
      if (other == nullptr) return HUGE_VAL;
      const Interval range = range_of_constant(*other);
      if (node.op != Op::mul) return magnitude(range);
      return range.low > 0 || range.high < 0 ? 0 : HUGE_VAL;
    }
    case Op::select: {
      // A negative index counts from the end.
      const Node* sum = graph.producer(node.inputs[1], Op::add);
      const Tensor* extent = sum != nullptr ? graph.constant(sum->inputs[1]) : nullptr;
      if (operand != 2 || extent == nullptr || sum->inputs[0] != node.inputs[2]) return HUGE_VAL;
      return magnitude(range_of_constant(*extent));
    }
    default: return HUGE_VAL;
  }
}

}  // namespace

Interval range_of(DType dtype) { return {lowest_of(dtype), highest_of(dtype)}; }

Interval unwrapped_range(const kiln::Graph& graph, const Node& node, std::span<const Interval> ranges) {
  const Type& type = graph.type(node.output());
  if (is_float(type.dtype)) return range_of(type.dtype);
  if (node.op == Op::constant) return range_of_constant(node.attrs<ConstantAttrs>().value);
  if (node.inputs.empty() || is_float(graph.type(node.inputs.back()).dtype)) return range_of(type.dtype);
  const Interval first = ranges[node.inputs.front().id];
  const Interval last = ranges[node.inputs.back().id];
  switch (node.op) {
    case Op::table: return range_of_constant(node.attrs<TableAttrs>().entries);
    case Op::select: return hull(ranges[node.inputs[1].id], last);
    case Op::pad: return hull(first, exactly(node.attrs<PadAttrs>().value));
    case Op::matmul: return range_of_sums<MatMulAttrs>(graph, node, first, last);
    case Op::conv:
    case Op::conv_transpose: return range_of_sums<WindowAttrs>(graph, node, first, last);
    case Op::sum_pool: return times(first, {0, static_cast<double>(product(node.attrs<WindowAttrs>().size))});
    case Op::max_pool: return {lowest_of(type.dtype), first.high};
    case Op::scatter: return hull(first, last);
    case Op::gather:
    case Op::resize:
    case Op::reduce_max:
    case Op::reduce_min: return first;
    case Op::rescale: return around_zero(std::ceil(magnitude(first) * std::exp2(std::clamp(last.high, -31.0, 30.0))));
    case Op::reduce_sum:
      return times(first, exactly(static_cast<double>(product(graph.type(node.inputs[0]).extents())) /
                                  static_cast<double>(product(type.extents()))));
    case Op::concat: {
      Interval all = first;
      for (const Value input : node.inputs) all = hull(all, ranges[input.id]);
      return all;
    }
    default: break;
  }
  if (family_of(node.op) == Family::view) return first;
  return family_of(node.op) == Family::elementwise ? range_of_arithmetic(node, type.dtype, first, last)
                                                   : range_of(type.dtype);
}

std::vector<double> index_bounds(const kiln::Graph& graph) {
  std::vector<double> bounds(graph.value_count(), HUGE_VAL);
  const auto limit = [&](Value value, double bound) {
    if (graph.type(value).dtype == DType::i64) bounds[value.id] = std::min(bounds[value.id], bound);
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.op == Op::gather) {
      const Dim extent = graph.type(node.inputs[0]).shape[node.attrs<AxisAttrs>().axis];
      if (extent.is_constant()) limit(node.inputs[1], static_cast<double>(extent.constant()));
    }
    if (node.outputs.size() != 1 || std::isinf(bounds[node.output().id])) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      limit(node.inputs[i], bounds[node.output().id] + excess(graph, node, i));
  }
  return bounds;
}

}  // namespace kiln::tosa
