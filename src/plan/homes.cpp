#include "plan/homes.h"

#include <ranges>

namespace kiln {
namespace {

/// Vector stores need neighbouring channels to be neighbours in memory.
bool is_worth_writing(const View& view) {
  return view.rank() == 0 || view.extents.back() == 1 || view.strides.back() == 1;
}

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

}  // namespace

std::vector<View> parts_of(const Graph& graph, const Node& assembly, const View& whole) {
  std::vector<View> parts;
  if (assembly.op == Op::pad) {
    const Ints extents = graph.type(assembly.inputs[0]).extents();
    View& interior = parts.emplace_back(whole);
    for (int64_t axis = 0; axis < whole.rank(); ++axis) {
      interior = interior.sliced(axis, assembly.attrs<PadAttrs>().before[axis].constant(), extents[axis]);
    }
    return parts;
  }
  const int64_t axis = assembly.attrs<AxisAttrs>().axis;
  int64_t start = 0;
  for (const Value input : assembly.inputs) {
    const int64_t extent = graph.type(input).shape[axis].constant();
    parts.push_back(whole.sliced(axis, start, extent));
    start += extent;
  }
  return parts;
}

std::vector<std::optional<View>> choose_homes(const Graph& graph, const std::vector<View>& outputs, Launcher& launcher,
                                              bool assemble_in_place) {
  std::vector<std::optional<View>> homes(graph.value_count());
  const auto offer = [&](Value value, const std::optional<View>& view) {
    if (view && !homes[value.id] && is_worth_writing(*view)) homes[value.id] = view;
  };
  for (size_t i = 0; i < outputs.size(); ++i) offer(graph.outputs()[i], outputs[i]);

  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.outputs.size() != 1) continue;
    std::optional<View>& home = homes[node.output().id];
    if (family_of(node.op) == Family::assembly && assemble_in_place) {
      const Type& type = graph.type(node.output());
      if (!home) home = launcher.allocate(Space::scratch, type.dtype, type.extents());
      const std::vector<View> parts = parts_of(graph, node, *home);
      for (size_t i = 0; i < parts.size(); ++i) offer(node.inputs[i], parts[i]);
    } else if (home && node.op == Op::reshape) {
      offer(node.inputs[0], home->reshaped(graph.type(node.inputs[0]).extents()));
    } else if (home && node.op == Op::transpose) {
      offer(node.inputs[0], home->transposed(inverse(node.attrs<AxesAttrs>().axes)));
    }
  }
  return homes;
}

}  // namespace kiln
