#include "plan/limits.h"

#include <algorithm>
#include <bit>

#include "ir/symbols.h"
#include "support/text.h"

namespace kiln {
namespace {

/// The runtime's table of operands holds this many.
constexpr size_t kMostCustomTensors = 64;
/// The library holds 16 bytes of factors for each point.
constexpr int64_t kLongestTransform = int64_t{1} << 20;

std::optional<std::string> why_not_callable(const Graph& graph, const Node& custom) {
  if (!std::ranges::all_of(graph.types(custom.inputs), is_static, &Type::shape))
    return "a custom operator needs static shapes; fix the inputs' shapes with --shape or --dim";
  if (custom.inputs.size() - 1 + custom.outputs.size() <= kMostCustomTensors) return std::nullopt;
  return fmt::format("a custom operator can have {} inputs and outputs in all; concatenate some", kMostCustomTensors);
}

bool is_transformable(Dim length) {
  return length.is_constant() &&
         (std::has_single_bit(static_cast<uint64_t>(length.constant())) && length.constant() <= kLongestTransform);
}

}  // namespace

std::optional<std::string> why_not_compilable(const Graph& graph, const Node& node) {
  const Family family = family_of(node.op);
  if (family == Family::control) return std::nullopt;
  if (node.op == Op::custom) return why_not_callable(graph, node);
  if (node.op == Op::fft && !is_transformable(graph.type(node.inputs[0]).shape.back())) {
    return fmt::format("a Fourier transform's length must be a power of two up to {}; export the model with one",
                       kLongestTransform);
  }

  const bool samples = node.op == Op::resize && node.attrs<ResizeAttrs>().sampling != Sampling::linear;
  const bool overwrites = node.op == Op::scatter && node.attrs<ScatterAttrs>().update == Update::replace;
  const bool only_moves = node.inputs.empty() || overwrites || family == Family::view || family == Family::assembly ||
                          family == Family::lookup || family == Family::state || node.op == Op::cast ||
                          node.op == Op::select || samples;
  if (only_moves) return std::nullopt;
  const DType dtype = graph.type(node.inputs[0]).dtype;
  // Factors are taken in pairs, and what lies after an odd one might be a NaN.
  if (dtype == DType::bf16 && (node.op == Op::conv || node.op == Op::matmul) &&
      floor_mod(graph.type(node.inputs[node.op == Op::conv ? 1 : 0]).shape.back(), 2) == 0)
    return std::nullopt;
  const bool any_width = node.op != Op::suppress_boxes;
  if (!is_float(dtype) || dtype == DType::f32 || node.op == Op::bitcast || (dtype == DType::f64 && any_width))
    return std::nullopt;
  return fmt::format("{} arithmetic is not supported; convert the model to float32", name_of(dtype));
}

std::optional<std::string> why_not_static(const Module& module, const Function& function) {
  for (const Node& node : function.body.nodes()) {
    if (family_of(node.op) != Family::control) continue;
    return fmt::format("{} is a {}, which no --shape or --dim can remove",
                       describe(module.sources, node.provenance, "a node"),
                       node.op == Op::if_else ? "branch that the run decides" : "loop");
  }
  std::vector<std::string> open;
  std::vector<std::string> shapes;
  Symbols symbols;
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    const Shape& shape = function.body.type(function.body.inputs()[i]).shape;
    if (is_static(shape)) continue;
    collect_symbols(shape, symbols);
    open.push_back(fmt::format("the input {} is {}", quote(function.inputs[i].name), to_string(shape)));
    shapes.push_back(fmt::format("--shape {}={}", printable(function.inputs[i].name),
                                 join(shape, "x", [](Dim dim) { return dim.is_constant() ? dim.to_string() : "N"; })));
  }
  const std::identity as_is;
  if (!open.empty()) {
    return fmt::format("{}; put numbers for N in {} or in {}", join(open, " and ", as_is), join(shapes, " ", as_is),
                       join(symbols, " ", [](const std::string& name) { return "--dim " + name + "=N"; }));
  }
  for (const Node& node : function.body.nodes()) {
    if (node.op != Op::bind_extents) continue;
    return fmt::format("{} has a size that depends on data, which no --shape or --dim can fix",
                       describe(module.sources, node.provenance, "a node"));
  }
  return std::nullopt;
}

}  // namespace kiln
