// A quantised sum rescales each of two bytes and then their sum. For nearly all scales, (a * p + b * q + c) >> s gives
// the same for all 65,536 pairs of bytes, with a third of the work. This finds such constants, and tries every pair.
#include <algorithm>
#include <cmath>
#include <map>

#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

constexpr int64_t kByteValues = 256;
constexpr int kLongestWayBack = 6;
/// The further bits that the factors get if those of one int32 product are too few.
constexpr int kFinerBits = 10;
constexpr int64_t kSearchRadius = 3;
/// Each is worked out for all 65,536 pairs of bytes, which takes milliseconds. Later sums keep their slower form.
constexpr int kMostSums = 1024;

/// A function of one byte.
struct Term {
  Value source;
  Tensor values;  // From the lowest byte up.
};

/// The node's result, if its first operand is `first` and its others are single numbers.
std::optional<Tensor> evaluate_on(const Graph& graph, const Node& node, const Tensor& first) {
  Tensors operands = {first};
  for (const Value input : std::span(node.inputs).subspan(1)) {
    const Tensor* constant = graph.constant(input);
    if (constant == nullptr || constant->size() != 1) return std::nullopt;
    operands.push_back(constant->reshaped({1}));
  }
  return evaluate_node(node, operands)[0];
}

std::optional<Term> find_term(const Graph& graph, Value value, int steps = 0) {
  if (const DType dtype = graph.type(value).dtype; dtype == DType::i8 || dtype == DType::u8) {
    Ints all = iota(kByteValues);
    for (int64_t& number : all) number += static_cast<int64_t>(lowest_of(dtype));
    return Term{value, Tensor::of_integers(dtype, {kByteValues}, all)};
  }
  const Node* node = graph.producer(value);
  if (node == nullptr || family_of(node->op) != Family::elementwise || steps == kLongestWayBack) return std::nullopt;
  const std::optional<Term> inner = find_term(graph, node->inputs[0], steps + 1);
  const std::optional<Tensor> values = inner ? evaluate_on(graph, *node, inner->values) : std::nullopt;
  return values ? std::optional(Term{inner->source, *values}) : std::nullopt;
}

/// Over bytes that are counted from their lowest value.
struct Plane {
  int64_t p;
  int64_t q;
  int64_t c;
  int shift;
};

class PlaneFitter {
 public:
  PlaneFitter(Ints results, ClampAttrs bounds) : results_(std::move(results)), bounds_(bounds) {}

  /// Tries factors near the slopes.
  std::optional<Plane> fit(double slope_a, double slope_b, int shift) const {
    for (int64_t i = 0; i <= 2 * kSearchRadius; ++i) {
      for (int64_t j = 0; j <= 2 * kSearchRadius; ++j) {
        const auto near = [&](double slope, int64_t k) {
          return std::llround(std::ldexp(slope, shift)) + (k % 2 == 0 ? k : -k - 1) / 2;
        };
        if (const std::optional<Plane> plane = with_factors(near(slope_a, i), near(slope_b, j), shift)) return plane;
      }
    }
    return std::nullopt;
  }

 private:
  /// Each pair bounds the constant from below and from above, unless it is clamped on that side.
  std::optional<Plane> with_factors(int64_t p, int64_t q, int shift) const {
    int64_t lowest = INT64_MIN;
    int64_t highest = INT64_MAX;
    const int64_t step = int64_t{1} << shift;
    for (int64_t i = 0; i < std::ssize(results_) && lowest <= highest; ++i) {
      const int64_t start = results_[i] * step - i / kByteValues * p - i % kByteValues * q;
      if (static_cast<double>(results_[i]) > bounds_.low) lowest = std::max(lowest, start);
      if (static_cast<double>(results_[i]) < bounds_.high) highest = std::min(highest, start + step - 1);
    }
    return lowest <= highest && lowest != INT64_MIN ? std::optional(Plane{p, q, lowest, shift}) : std::nullopt;
  }

  Ints results_;
  ClampAttrs bounds_;
};

/// a * p + b * q + c in int32, which may wrap on the way.
Value weigh(Builder& b, const Values& bytes, int64_t p, int64_t q, int64_t c) {
  c -= p * static_cast<int64_t>(lowest_of(b.dtype(bytes[0]))) + q * static_cast<int64_t>(lowest_of(b.dtype(bytes[1])));
  const auto times = [&](Value x, int64_t factor) {
    return b.apply(Op::mul, b.cast(x, DType::i32), static_cast<double>(factor));
  };
  return b.apply(Op::add, b.apply(Op::add, {times(bytes[0], p), times(bytes[1], q)}), static_cast<int32_t>(c));
}

Value emit_plane(Builder& b, const Values& bytes, const Plane& plane, int finer_bits) {
  Value sum = weigh(b, bytes, plane.p >> finer_bits, plane.q >> finer_bits, plane.c >> finer_bits);
  if (const int64_t low = (int64_t{1} << finer_bits) - 1; low != 0) {
    const Value fine = weigh(b, bytes, plane.p & low, plane.q & low, plane.c & low);
    sum = b.apply(Op::add, {sum, b.apply(Op::shift_right, fine, finer_bits)});
  }
  return b.apply(Op::shift_right, sum, plane.shift - finer_bits);
}

std::optional<Value> linearize(Rewriter& r, const Node& node, int& sums_left) {
  const Node* rescale = node.op == Op::clamp ? r.graph().producer(node.inputs[0], Op::rescale) : nullptr;
  const Node* sum = rescale != nullptr ? r.graph().producer(rescale->inputs[0]) : nullptr;
  if (sums_left == 0 || sum == nullptr || (sum->op != Op::add && sum->op != Op::sub)) return std::nullopt;
  const std::optional<Term> a = find_term(r.graph(), sum->inputs[0]);
  const std::optional<Term> b = find_term(r.graph(), sum->inputs[1]);
  if (!a || !b) return std::nullopt;
  --sums_left;
  const Tensor sums =
      evaluate_node(*sum, {a->values.reshaped({kByteValues, 1}), b->values.reshaped({1, kByteValues})})[0];
  const std::optional<Tensor> scaled = evaluate_on(r.graph(), *rescale, sums.reshaped({sums.size()}));
  if (!scaled) return std::nullopt;

  const double factor =
      std::ldexp(r.graph().constant(rescale->inputs[1])->real(0),
                 static_cast<int>(std::clamp(r.graph().constant(rescale->inputs[2])->real(0), -31.0, 30.0)) - 31);
  const auto slope = [&](int64_t stride) {
    return factor * (sums.real((kByteValues - 1) * stride) - sums.real(0)) / (kByteValues - 1);
  };
  const auto [lowest, highest] = std::ranges::minmax(scaled->integers());
  const int shift = 30 - std::ilogb(static_cast<double>(std::max(-lowest, highest) + 2));
  if (shift < 16 || std::max(std::abs(slope(1)), std::abs(slope(kByteValues))) > kByteValues) return std::nullopt;
  const PlaneFitter fitter(evaluate_node(node, {*scaled})[0].integers(), node.attrs<ClampAttrs>());
  for (const int finer_bits : {0, kFinerBits}) {
    const std::optional<Plane> plane = fitter.fit(slope(kByteValues), slope(1), shift + finer_bits);
    const auto fits = [&](int64_t corner) {
      const int64_t total = (corner / 2 * plane->p + corner % 2 * plane->q) * (kByteValues - 1) + plane->c;
      return std::abs(total >> finer_bits) < INT32_MAX;
    };
    if (plane && std::ranges::all_of(iota(4), fits))
      return r.emit(Op::clamp, {emit_plane(r, {a->source, b->source}, *plane, finer_bits)}, node.attributes);
  }
  return std::nullopt;
}

}  // namespace

Graph linearize_sums(const Graph& graph) {
  int sums_left = kMostSums;
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) { return linearize(rewriter, node, sums_left); });
}

}  // namespace kiln
