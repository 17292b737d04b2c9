// Dequantisations sink through data movement and contractions, and quantisations rise to meet them.
#include "import/onnx/fuse_quantized.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "import/common/constants.h"
#include "import/onnx/quantization.h"
#include "import/onnx/sink_dequantization.h"
#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::onnx {
namespace {

using Result = std::optional<Value>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// No more nodes than this lie between an operator and its quantisation.
constexpr int kFarthest = 12;

/// The bounds of a clamp, or of a maximum or minimum with one number.
std::optional<ClampAttrs> as_clamp(const Graph& graph, const Node& node) {
  if (node.op == Op::clamp) return node.attrs<ClampAttrs>();
  if (node.op != Op::max && node.op != Op::min) return std::nullopt;
  const std::optional<double> bound = uniform_parameter(graph, node.inputs[1]);
  if (!bound || std::isnan(*bound) || graph.type(node.inputs[0]) != graph.type(node.output())) return std::nullopt;
  return node.op == Op::max ? ClampAttrs{*bound, kInfinity} : ClampAttrs{-kInfinity, *bound};
}

/// Quantises what was computed from integers, without the detour through real values.
class Requantizer {
 public:
  Requantizer(Rewriter& r, double scale) : r_(r), scale_(scale) {}

  Result quantize(Value x, Saturation saturation, int distance = 0) {
    if (const Result stored = already_stored(x, saturation)) return stored;
    const Node* node = private_producer(x, distance);
    if (const std::optional<ClampAttrs> bounds = node != nullptr ? as_clamp(r_.graph(), *node) : std::nullopt) {
      r_.absorb(*node);
      return quantize(node->inputs[0], narrowed(saturation, *bounds), distance + 1);
    }
    if (node != nullptr && (family_of(node->op) == Family::view || node->op == Op::max_pool || node->op == Op::concat))
      return rebuilt(*node, [&](Value input) { return quantize(input, saturation, distance + 1); });
    const Result steps = in_steps(x, distance);
    return steps ? Result(round_and_saturate(r_, *steps, saturation)) : std::nullopt;
  }

 private:
  const Node* private_producer(Value x, int distance) {
    const Node* node = r_.graph().producer(x);
    return node != nullptr && distance < kFarthest ? r_.sole_producer(x, node->op) : nullptr;
  }

  Result rebuilt(const Node& node, const std::function<Result(Value)>& convert) {
    const Provenance own = r_.provenance();
    Values inputs;
    for (const Value input : node.inputs) {
      const Result converted = convert(input);
      if (!converted) return std::nullopt;
      inputs.push_back(*converted);
    }
    r_.set_provenance(merged(own, node.provenance));
    return r_.emit(node.op, inputs, node.attributes);
  }

  /// Quantising keeps the order of values, so a clamp can as well come after it.
  Saturation narrowed(const Saturation& saturation, ClampAttrs bounds) const {
    const auto steps = [&](double bound) {
      const float quotient = static_cast<float>(bound) / static_cast<float>(scale_);
      return std::clamp<double>(std::nearbyint(quotient), saturation.fewest, saturation.most);
    };
    return {saturation.stored, saturation.zero_point, steps(bounds.low), steps(bounds.high)};
  }

  Result already_stored(Value x, const Saturation& saturation) {
    const std::optional<Affine> affine = match_affine(r_.graph(), x);
    const auto& [stored, zero_point, fewest, most] = saturation;
    if (!affine || r_.dtype(affine->stored) != stored || affine->scale.uniform_value() != scale_ ||
        affine->offset.uniform_value() != -zero_point)
      return std::nullopt;
    if (most - fewest == highest_of(stored) - lowest_of(stored)) return affine->stored;
    return r_.clamp(affine->stored, zero_point + fewest, zero_point + most);
  }

  std::optional<Tensor> over_scale(const Tensor& numbers) const {
    const Tensor divisor = Tensor::filled(DType::f32, Ints(numbers.extents().size(), 1), scale_);
    Tensor result = evaluate_node({Op::div}, {numbers, divisor})[0];
    return is_finite(result) ? std::optional(result) : std::nullopt;
  }

  /// `x` over the scale, if it is a sum of dequantised values and constants, whose factors then take the division.
  Result in_steps(Value x, int distance) {
    if (std::optional<Affine> affine = match_affine(r_.graph(), x)) {
      const std::optional<Tensor> scale = over_scale(affine->scale);
      r_.absorb(*r_.graph().producer(x));
      return scale ? Result(emit_affine(r_, {affine->stored, affine->offset, *scale})) : std::nullopt;
    }
    const Node* node = private_producer(x, distance);
    if (node == nullptr) return std::nullopt;
    const auto divided = [&](Value input) { return in_steps(input, distance + 1); };
    if (node->op == Op::transpose || node->op == Op::reshape) return rebuilt(*node, divided);
    if (node->op != Op::add && node->op != Op::sub && node->op != Op::mul) return std::nullopt;
    const std::optional<Tensor> constant = evaluate_constant(r_.graph(), node->inputs[1]);
    if (!constant && node->op != Op::mul) return rebuilt(*node, divided);

    // Of a product, only the first factor is divided.
    Result second = node->inputs[1];
    if (node->op != Op::mul) {
      const std::optional<Tensor> addend = over_scale(*constant);
      second = addend ? Result(r_.constant(*addend)) : std::nullopt;
    }
    const Result first = constant && second ? divided(node->inputs[0]) : std::nullopt;
    if (!first) return std::nullopt;
    r_.absorb(*node);
    return r_.emit(node->op, {*first, *second});
  }

  Rewriter& r_;
  double scale_;
};

Result fuse(Rewriter& r, const Node& node) {
  if (const std::optional<UniformQuantization> found = match_quantize(r.graph(), node))
    return Requantizer(r, found->scale).quantize(found->input, found->saturation);
  return sink_dequantization(r, node);
}

bool dequantizes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return (node.op == Op::mul && match_affine(graph, node.output())) || std::ranges::any_of(node.regions, dequantizes);
  });
}

}  // namespace

Graph fuse_quantized(const Graph& graph) { return dequantizes(graph) ? remove_dead_code(rewrite(graph, fuse)) : graph; }

}  // namespace kiln::onnx
