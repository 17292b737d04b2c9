#include "plan/limits.h"

#include <algorithm>

namespace kiln {

std::optional<std::string> why_not_compilable(const Graph& graph, const Node& node) {
  const Family family = family_of(node.op);
  if (family == Family::control) return "control flow cannot be compiled; export the model without it";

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
