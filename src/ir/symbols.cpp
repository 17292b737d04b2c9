#include "ir/symbols.h"

#include <algorithm>

namespace kiln {

std::vector<BoundAxis> bound_axes(const Graph& graph, const Node& control) {
  const Graph& last = control.regions[1];
  std::vector<BoundAxis> axes;
  for (size_t i = 0; i < control.outputs.size(); ++i) {
    const Shape& shape = graph.type(control.outputs[i]).shape;
    const Graph& first = control.regions[0];
    const Type& one = control.op == Op::if_else ? first.type(first.outputs()[i]) : graph.type(control.inputs[i]);
    const Type& other = last.type(last.outputs()[i]);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != one.shape[axis] || shape[axis] != other.shape[axis])
        axes.push_back({i, axis, shape[axis].to_string()});
    }
  }
  return axes;
}

Symbols symbols_bound_by(const Graph& graph, const Node& node) {
  Symbols symbols;
  if (node.op == Op::bind_extents) collect_symbols(node.attrs<BindAttrs>().symbols, symbols);
  if (family_of(node.op) == Family::control) {
    for (const BoundAxis& axis : bound_axes(graph, node)) symbols.insert(axis.symbol);
  }
  return symbols;
}

void collect_symbols(const Shape& shape, Symbols& symbols) {
  for (const Dim& dim : shape) dim.collect_symbols(symbols);
}

void collect_symbols(const Graph& graph, const Node& node, Symbols& symbols) {
  auto visit = [&]<class Field>(std::string_view /*name*/, const Field& field) {
    if constexpr (std::is_same_v<Field, Shape>) collect_symbols(field, symbols);
    if constexpr (std::is_same_v<Field, Dim>) field.collect_symbols(symbols);
  };
  std::visit([&]<class Attrs>(const Attrs& attributes) { Attrs::fields(attributes, visit); }, node.attributes);
  for (const Value output : node.outputs) collect_symbols(graph.type(output).shape, symbols);
  for (const Graph& region : node.regions) {
    for (const Node& inner : region.nodes()) collect_symbols(region, inner, symbols);
  }
}

bool has_effect(const Node& node) {
  if (node.op == Op::write_state || node.op == Op::require || node.op == Op::require_extents) return true;
  return std::ranges::any_of(node.regions,
                             [](const Graph& region) { return std::ranges::any_of(region.nodes(), has_effect); });
}

}  // namespace kiln
