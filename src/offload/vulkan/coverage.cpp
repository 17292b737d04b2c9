#include "offload/vulkan/coverage.h"

#include <algorithm>

#include "ir/symbols.h"
#include "runtime/vulkan_description.h"

namespace kiln::vulkan {
namespace {

/// No invocation may loop for long: drivers reset a GPU that seems stuck, and some silently leave a loop after 65,535
/// trips.
int64_t most_terms(const Graph& graph, const Node& node) {
  if (family_of(node.op) == Family::reduction) return 1 << 20;
  const bool slides =
      family_of(node.op) == Family::pool || (node.op == Op::conv && graph.type(node.inputs[1]).shape[3] == 1);
  return slides ? 1 << 14 : 1 << 18;
}

bool is_device_family(Family family) {
  constexpr Family kTaken[] = {Family::elementwise, Family::contraction, Family::pool,  Family::reduction,
                               Family::view,        Family::assembly,    Family::lookup};
  return std::ranges::count(kTaken, family) > 0;
}

bool has_valid_constant_indices(const Graph& graph, const Node& gather) {
  const Tensor* indices = graph.constant(gather.inputs[1]);
  const int64_t limit = graph.type(gather.inputs[0]).shape[gather.attrs<AxisAttrs>().axis].constant();
  return indices != nullptr &&
         std::ranges::all_of(indices->integers(), [&](int64_t index) { return index >= 0 && index < limit; });
}

std::optional<std::string> why_not_held(const Type& type, bool may_be_boolean) {
  if (type.is_list) return "";
  if (type.dtype != DType::f32 && (type.dtype != DType::boolean || !may_be_boolean))
    return fmt::format("it works on {}, and the shaders on float32", name_of(type.dtype));
  if (!is_static(type.shape)) return "its shapes are known only at run time; fix them with --shape or --dim";
  if (type.byte_size() == 0) return "a tensor of it is empty";
  if (type.byte_size() > runtime::vulkan::kPromisedWindow)
    return "a tensor of it is over 128 MiB, the most that every device can bind";
  return std::nullopt;
}

}  // namespace

int64_t terms_of(const Graph& graph, const Node& node) {
  const auto elements = [&](Value value) { return element_count(graph.type(value).shape).constant(); };
  switch (family_of(node.op)) {
    case Family::reduction: return elements(node.inputs[0]) / elements(node.output());
    case Family::pool: return product(node.attrs<WindowAttrs>().size);
    case Family::contraction: break;
    default: return 1;
  }
  if (node.op == Op::matmul) return graph.type(node.inputs[0]).shape.back().constant();
  const int64_t filter = elements(node.inputs[1]) / graph.type(node.inputs[1]).shape[0].constant();
  return node.op == Op::conv ? filter : ceil_div(filter, product(node.attrs<WindowAttrs>().strides));
}

std::optional<std::string> why_not_on_device(const Scene& scene, const Node& node) {
  const Graph& graph = scene.graph;
  const Family family = family_of(node.op);
  if (!is_device_family(family) || node.op == Op::bitcast) return "";
  Values tensors = node.op == Op::gather ? Values{node.inputs[0]} : node.inputs;
  tensors.push_back(node.output());
  for (const Value tensor : tensors) {
    if (auto reason = why_not_held(graph.type(tensor), family != Family::reduction)) return reason;
  }
  Symbols symbols;
  collect_symbols(graph, node, symbols);
  if (!symbols.empty()) return "its positions are known only at run time";
  if (node.op == Op::gather && !has_valid_constant_indices(graph, node)) return "the run has to check its indices";
  if (family != Family::contraction && scene.decides_integer[node.output().id])
    return "its result becomes an integer, which a GPU's rounding could change";
  if (terms_of(graph, node) > most_terms(graph, node))
    return fmt::format("one result takes over {} terms, too many for a workgroup", most_terms(graph, node));
  return std::nullopt;
}

}  // namespace kiln::vulkan
