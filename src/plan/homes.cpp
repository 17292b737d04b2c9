#include "plan/homes.h"

#include "plan/fuse.h"
#include "support/permutations.h"

#include <ranges>

namespace kiln {
namespace {

/// Vector stores need neighbouring channels to be neighbours in memory.
bool is_worth_writing(const View& view) {
  return view.rank() == 0 || view.extents.back() == 1 || view.strides.back() == 1;
}

/// Whether a reshape of this transpose would have to copy, if the transpose's operand lay densely.
bool joins_moved_axes(const Graph& graph, const Node& reshape) {
  const Node* transpose = graph.producer(reshape.inputs[0], Op::transpose);
  if (transpose == nullptr) return false;
  const Shape& extents = graph.type(transpose->inputs[0]).shape;
  const View moved =
      View{.extents = extents, .strides = dense_strides(extents)}.transposed(transpose->attrs<AxesAttrs>().axes);
  return !moved.reshaped(graph.type(reshape.output()).shape);
}

/// The stage from which all parts of an assembly have known places.
size_t stage_of_parts(const BindingOrder& order, const Node& assembly, const std::vector<View>& parts) {
  size_t stage = assembly.op == Op::pad ? order.stage_of(assembly.attrs<PadAttrs>().after) : 0;
  for (const View& part : parts) stage = std::max({stage, order.stage_of(part.extents), order.stage_of({part.offset})});
  return stage;
}

}  // namespace

std::vector<View> parts_of(const Graph& graph, const Node& assembly, const View& whole) {
  std::vector<View> parts;
  if (assembly.op == Op::pad) {
    const Shape& extents = graph.type(assembly.inputs[0]).shape;
    View& interior = parts.emplace_back(whole);
    for (int64_t axis = 0; axis < whole.rank(); ++axis) {
      interior = interior.sliced(axis, assembly.attrs<PadAttrs>().before[axis], extents[axis]);
    }
    return parts;
  }
  const int64_t axis = assembly.attrs<AxisAttrs>().axis;
  Dim start = 0;
  for (const Value input : assembly.inputs) {
    const Dim extent = graph.type(input).shape[axis];
    parts.push_back(whole.sliced(axis, start, extent));
    start = start + extent;
  }
  return parts;
}

std::vector<std::optional<View>> choose_homes(const Graph& graph, const std::vector<View>& outputs,
                                              const BindingOrder& order, Launcher& launcher) {
  std::vector<std::optional<View>> homes(graph.value_count());
  // By value id: the stage from which its home's place and size are known, and known to be valid.
  std::vector<size_t> stages(graph.value_count());
  const std::vector<int> uses = graph.use_counts();
  const auto offer = [&](Value value, const std::optional<View>& view, size_t stage) {
    if (!view || homes[value.id] || stage > order.stage_at(value)) return;
    // The copy that would follow the last layer could not use vector stores either.
    const Node* producer = graph.producer(value);
    const bool ends = launcher.buffer(*view).space == Space::output && uses[value.id] == 1 && producer != nullptr &&
                      is_computed(*producer) && view->is_static();
    if (!is_worth_writing(*view) && !ends) return;
    homes[value.id] = view;
    stages[value.id] = stage;
  };
  for (size_t i = 0; i < outputs.size(); ++i) offer(graph.outputs()[i], outputs[i], order.stage_of(outputs[i].extents));
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.outputs.size() != 1) continue;
    std::optional<View>& home = homes[node.output().id];
    size_t stage = stages[node.output().id];
    if (node.op == Op::reshape && !home && launcher.options().assemble_in_place && joins_moved_axes(graph, node)) {
      const Type& type = graph.type(node.output());
      home = launcher.allocate(Space::scratch, type.dtype, type.shape);
      stage = order.stage_of(type.shape);
    }
    if (family_of(node.op) == Family::assembly && launcher.options().assemble_in_place) {
      const Type& type = graph.type(node.output());
      // What grows at run time had better stay where it is.
      if (appends(node) && !is_static(graph.type(node.inputs[0]).shape) && !home) continue;
      if (!home) home = launcher.allocate(Space::scratch, type.dtype, type.shape);
      const std::vector<View> parts = parts_of(graph, node, *home);
      stage = std::max(stage, stage_of_parts(order, node, parts));

      for (size_t i = 0; i < parts.size(); ++i) offer(node.inputs[i], parts[i], stage);
    } else if (home && node.op == Op::reshape) {
      offer(node.inputs[0], home->reshaped(graph.type(node.inputs[0]).shape), stage);
    } else if (home && node.op == Op::transpose) {
      offer(node.inputs[0], home->transposed(inverse(node.attrs<AxesAttrs>().axes)), stage);
    }
  }
  return homes;
}

bool appends(const Node& assembly) {
  if (assembly.op == Op::concat) return assembly.attrs<AxisAttrs>().axis == 0;
  const auto& pad = assembly.attrs<PadAttrs>();
  const auto is_zero = [](Dim amount) { return amount == 0; };
  return std::ranges::all_of(pad.before, is_zero) && std::ranges::all_of(pad.after | std::views::drop(1), is_zero);
}

}  // namespace kiln
