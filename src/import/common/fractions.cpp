#include "import/common/fractions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "interpret/symbolic.h"

namespace kiln {
namespace {

/// The denominator is not negative.
struct Fraction {
  Dim numerator;
  Dim denominator = 1;

  /// Whether a float holds it without rounding. If not, it may only be made whole.
  bool is_exact() const {
    return denominator.is_constant() && std::has_single_bit(static_cast<uint64_t>(denominator.constant()));
  }
  Dim floor() const { return floor_div(numerator, denominator); }
  Dim ceil() const { return ceil_div(numerator, denominator); }
  Dim truncated() const {
    if (denominator == 1) return numerator;
    return floor_div(max(numerator, 0), denominator) - floor_div(max(0 - numerator, 0), denominator);
  }
};

/// The elements of a vector or a scalar. Empty if they are not known.
using Fractions = std::vector<Fraction>;

/// Only numbers of a few bits, since a product with any other is rounded.
Fractions of_constant(const Tensor& constant) {
  constexpr int64_t kFinest = 256;
  Fractions all;
  for (const double value : constant.reals()) {
    const double steps = value * kFinest;
    if (std::abs(value) > 0x1p24 || steps != std::floor(steps)) return {};
    const int64_t common = std::gcd(static_cast<int64_t>(steps), kFinest);
    all.push_back({static_cast<int64_t>(steps) / common, kFinest / common});
  }
  return all;
}

std::optional<Fraction> combine(Op op, Fraction x, Fraction y) {
  if (op == Op::floor) return Fraction{x.floor()};
  if (op == Op::ceil) return Fraction{x.ceil()};
  if (!x.is_exact() || !y.is_exact()) return std::nullopt;
  const Dim left = x.numerator * y.denominator;
  const Dim right = y.numerator * x.denominator;
  const Dim common = x.denominator * y.denominator;
  switch (op) {
    case Op::add: return Fraction{left + right, common};
    case Op::sub: return Fraction{left - right, common};
    case Op::mul: return Fraction{x.numerator * y.numerator, common};
    case Op::max: return Fraction{max(left, right), common};
    case Op::min: return Fraction{min(left, right), common};
    case Op::neg: return Fraction{0 - x.numerator, x.denominator};
    case Op::div:
      if (right == 0 || !always_at_most(0, right)) return std::nullopt;
      return Fraction{left, right};
    default: return std::nullopt;
  }
}

class FractionEvaluator {
 public:
  explicit FractionEvaluator(const Graph& graph) : graph_(graph) {}

  const Fractions& elements(Value value) {
    // No exporter needs more steps, and they bound the recursion.
    constexpr size_t kMostValues = 64;
    const auto [entry, is_new] = known_.try_emplace(value);
    const Type& type = graph_.type(value);
    const Node* node = graph_.producer(value);
    const bool is_short = type.rank() <= 1 && SymbolicEvaluator::follows({DType::i64, type.shape});
    if (is_new && node != nullptr && is_short && known_.size() <= kMostValues) entry->second = compute(*node, value);
    return entry->second;
  }

 private:
  Fractions compute(const Node& node, Value value) {
    const DType dtype = graph_.type(value).dtype;
    Fractions all;
    if (is_integer(dtype)) {
      for (const Dim dim : known_dims(graph_, value).value_or(Shape{})) all.push_back({dim});
      return all;
    }
    if (dtype != DType::f32 && dtype != DType::f64) return {};
    if (const std::optional<Tensor> constant = evaluate_constant(graph_, value)) return of_constant(*constant);
    const auto is_unknown = [&](Value input) { return elements(input).empty(); };
    if (node.inputs.empty() || std::ranges::any_of(node.inputs, is_unknown)) return {};
    const Fractions& first = elements(node.inputs.front());
    const Fractions& last = elements(node.inputs.back());
    if (node.op == Op::cast || node.op == Op::reshape) return first;
    if (node.op == Op::concat) {
      for (const Value input : node.inputs) std::ranges::copy(elements(input), std::back_inserter(all));
      return all;
    }
    for (int64_t i = 0; i < product(graph_.type(value).extents()); ++i) {
      const std::optional<Fraction> element = node.op == Op::slice
                                                  ? sliced(first, node.attrs<SliceAttrs>(), i)
                                                  : combine(node.op, first[i % first.size()], last[i % last.size()]);
      if (!element) return {};
      all.push_back(*element);
    }
    return all;
  }

  static std::optional<Fraction> sliced(const Fractions& all, const SliceAttrs& slice, int64_t index) {
    if (slice.starts.empty() || !slice.starts[0].is_constant()) return std::nullopt;
    return all.at(slice.starts[0].constant() + index * slice.steps[0]);
  }

  const Graph& graph_;
  std::map<Value, Fractions> known_;
};

}  // namespace

Value cast_sizes(Builder& b, Value x, DType to) {
  if (!is_float(b.dtype(x)) || !SymbolicEvaluator::follows({to, b.shape(x)}) || !is_integer(to)) return b.cast(x, to);
  FractionEvaluator evaluator(b.graph());
  Shape dims;
  try {
    for (const Fraction& element : evaluator.elements(x)) dims.push_back(element.truncated());
  } catch (const Error&) {
    dims.clear();  // An overflow, which floats do not have.
  }
  return is_static(dims) ? b.cast(x, to) : b.reshape(vector_of(b, dims, to), b.shape(x));
}

}  // namespace kiln
