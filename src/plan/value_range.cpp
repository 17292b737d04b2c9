#include "plan/value_range.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

/// Enough for the arithmetic between a dequantisation and the next quantisation.
constexpr int kDeepest = 8;

/// A float's range is infinite if it may be NaN.
Interval range_of(const Graph& graph, Value value, int depth);

Interval whole_range(DType dtype) { return {lowest_of(dtype), highest_of(dtype)}; }
bool is_finite(Interval range) { return std::isfinite(range.low) && std::isfinite(range.high); }

Interval span_of(const std::vector<double>& numbers) {
  const auto is_number = [](double number) { return std::isfinite(number); };
  if (numbers.empty() || !std::ranges::all_of(numbers, is_number)) return whole_range(DType::f64);
  const auto [low, high] = std::ranges::minmax(numbers);
  return {low, high};
}

/// Of the result before it is rounded or wrapped to its type.
Interval exact_range(const Graph& graph, const Node& node, int depth) {
  if (node.op == Op::constant) return span_of(node.attrs<ConstantAttrs>().value.reals());
  constexpr Op kFollowed[] = {Op::cast, Op::round, Op::clamp, Op::add, Op::mul};
  if (std::ranges::count(kFollowed, node.op) == 0) return whole_range(DType::f64);
  const Interval x = range_of(graph, node.inputs[0], depth + 1);
  if (!is_finite(x)) return x;
  if (node.op == Op::cast || node.op == Op::round) return {std::floor(x.low), std::ceil(x.high)};
  if (node.op == Op::clamp) {
    const auto [low, high] = node.attrs<ClampAttrs>();
    return {std::floor(std::clamp(x.low, low, high)), std::ceil(std::clamp(x.high, low, high))};
  }
  const Interval y = range_of(graph, node.inputs[1], depth + 1);
  if (node.op == Op::add) return span_of({x.low + y.low, x.high + y.high});
  return span_of({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
}

Interval range_of(const Graph& graph, Value value, int depth) {
  const DType dtype = graph.type(value).dtype;
  const Interval whole = whole_range(dtype);
  const Node* node = graph.producer(value);
  const bool is_followed = dtype == DType::f32 || dtype == DType::f64 || (is_integer(dtype) && size_of(dtype) <= 4);
  if (node == nullptr || depth > kDeepest || !is_followed) return whole;
  const auto [low, high] = exact_range(graph, *node, depth);
  if (is_integer(dtype)) return low >= whole.low && high <= whole.high ? Interval{low, high} : whole;
  // Rounding moves a float a little, unless it overflows.
  const double magnitude = std::max(-low, high);
  return magnitude < 0x1p127 ? Interval{low - magnitude * 0x1p-22, high + magnitude * 0x1p-22} : whole;
}

}  // namespace

bool always_fits(const Graph& graph, Value value, DType dtype) {
  if (!is_integer(dtype) || size_of(dtype) > 4) return false;
  const auto [low, high] = range_of(graph, value, 0);
  return low >= lowest_of(dtype) && high <= highest_of(dtype);
}

}  // namespace kiln
