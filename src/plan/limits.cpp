#include "plan/limits.h"

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

/// The runtime's table of operands holds this many.
constexpr size_t kMostCustomTensors = 64;
/// The library holds 16 bytes of factors for each point.
constexpr int64_t kLongestTransform = int64_t{1} << 20;

std::optional<std::string> why_not_callable(const Node& custom) {
  if (custom.inputs.size() - 1 + custom.outputs.size() <= kMostCustomTensors) return std::nullopt;
  return fmt::format("a custom operator can have {} inputs and outputs in all; concatenate some", kMostCustomTensors);
}

bool is_transformable(Dim length) {
  return !length.is_constant() ||
         (std::has_single_bit(static_cast<uint64_t>(length.constant())) && length.constant() <= kLongestTransform);
}

}  // namespace

std::optional<std::string> why_not_compilable(const Graph& graph, const Node& node) {
  const Family family = family_of(node.op);
  if (family == Family::control) return "control flow cannot be compiled; export the model without it";
  if (node.op == Op::custom) return why_not_callable(node);
  if (node.op == Op::fft && !is_transformable(graph.type(node.inputs[0]).shape.back())) {
    return fmt::format("a Fourier transform's length must be a power of two up to {}; export the model with one",
                       kLongestTransform);
  }

  const bool samples = node.op == Op::resize && node.attrs<ResizeAttrs>().sampling != Sampling::linear;
  const bool only_moves = node.inputs.empty() || family == Family::view || family == Family::assembly ||
                          family == Family::lookup || family == Family::state || node.op == Op::cast ||
                          node.op == Op::select || samples;
  if (only_moves) return std::nullopt;
  const DType dtype = graph.type(node.inputs[0]).dtype;
  constexpr Op kFloat32Only[] = {Op::exp, Op::log, Op::sin, Op::cos, Op::tanh, Op::sigmoid, Op::erf, Op::pow};
  const bool any_width = family == Family::elementwise && std::ranges::count(kFloat32Only, node.op) == 0;
  if (!is_float(dtype) || dtype == DType::f32 || node.op == Op::bitcast || (dtype == DType::f64 && any_width))
    return std::nullopt;
  return fmt::format("{} arithmetic is not supported; convert the model to float32", name_of(dtype));
}

}  // namespace kiln
