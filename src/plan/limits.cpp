#include "plan/limits.h"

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
  if (!is_float(dtype) || dtype == DType::f32) return std::nullopt;
  return fmt::format("{} arithmetic is not supported; convert the model to float32", name_of(dtype));
}

}  // namespace kiln
