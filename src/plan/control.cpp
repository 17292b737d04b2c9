// Branches and loops. Each result lies densely at the start of a buffer of its own, which both branches, or all passes,
// leave it in. Where it can, that is the buffer in which the value already is, so a list that is updated in place is
// never copied.
#include <algorithm>

#include "ir/symbols.h"
#include "plan/graph_lowering.h"

namespace kiln {
namespace {

constexpr int kNoBuffer = -1;

bool starts_buffer(const View& view) { return view.offset == 0 && view.is_dense(); }

/// Puts each value in its buffer as if all at once, although one may lie in another's buffer.
void assign(Launcher& launcher, std::vector<View> values, const std::vector<int>& buffers) {
  std::vector<size_t> moving;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_in_place = values[i].buffer == buffers[i] && starts_buffer(values[i]);
    if (buffers[i] != kNoBuffer && !is_in_place) moving.push_back(i);
  }
  for (const size_t i : moving) {
    if (std::ranges::none_of(moving, [&](size_t other) { return buffers[other] == values[i].buffer; })) continue;
    const View aside = launcher.allocate(Space::scratch, values[i].dtype, values[i].extents);
    launcher.copy(std::exchange(values[i], aside), aside);
  }
  for (const size_t i : moving) {
    if (!values[i].empty()) launcher.copy(values[i], launcher.reuse(buffers[i], values[i].dtype, values[i].extents));
  }
}

View dense_view(int buffer, const Type& type) {
  if (type.is_list) unsupported("a list cannot be compiled; keep its elements in one tensor");
  return {buffer, type.dtype, type.shape, dense_strides(type.shape)};
}

int empty_buffer(Launcher& launcher) { return launcher.allocate(Space::scratch, DType::u8, {0}).buffer; }

/// One axis for each symbol, though several may share it.
std::vector<BoundAxis> distinct_axes(const Graph& graph, const Node& node) {
  std::vector<BoundAxis> axes = bound_axes(graph, node);
  Symbols seen;
  std::erase_if(axes, [&](const BoundAxis& axis) { return !seen.insert(axis.symbol).second; });
  return axes;
}

Shape extents_at(const std::vector<BoundAxis>& axes, const std::vector<View>& values) {
  Shape extents;
  for (const BoundAxis& axis : axes) extents.push_back(values[axis.result].extents[axis.axis]);
  return extents;
}

}  // namespace

std::vector<View> GraphLowering::lower_region(const Node& node, size_t region, const std::vector<View>& inputs,
                                              std::set<int> lent) {
  GraphLowering inner(node.regions[region], launcher_, state_, std::move(lent));
  inner.outer_ = this;
  std::vector<View> results = inner.run(inputs);
  launcher_.set_origin(node.provenance, name_of(node.op));
  return results;
}

void GraphLowering::lower_branch(const Node& node) {
  const std::vector<View> operands = views_of({node.inputs.begin() + 1, node.inputs.end()});
  std::set<int> lent;
  for (const View& operand : operands) {
    if (is_spent(operand)) lent.insert(operand.buffer);
  }
  const int first_inner_buffer = launcher_.buffer_count();
  launcher_.add(If{views_[node.inputs[0].id]});
  const std::vector<View> if_true = lower_region(node, 0, operands, lent);
  std::vector<int> buffers;
  for (const View& value : if_true) {
    const bool is_free = is_owned(value) && (value.buffer >= first_inner_buffer || lent.contains(value.buffer));
    const bool stays = is_free && starts_buffer(value) && std::ranges::count(buffers, value.buffer) == 0;
    buffers.push_back(stays ? value.buffer : empty_buffer(launcher_));
  }
  assign(launcher_, if_true, buffers);
  const std::vector<BoundAxis> axes = distinct_axes(graph_, node);
  launcher_.add(Else{extents_at(axes, if_true)});
  const std::vector<View> if_false = lower_region(node, 1, operands, lent);
  assign(launcher_, if_false, buffers);

  for (size_t i = 0; i < buffers.size(); ++i)
    define(node.outputs[i], dense_view(buffers[i], graph_.type(node.outputs[i])));
  launcher_.add(EndIf{extents_at(axes, if_false), extents_at(axes, views_of(node.outputs))});
  Entry& entry = launcher_.entry();
  for (const auto& [result, axis, symbol] : axes) {
    const Dim larger = max(if_true[result].extents[axis], if_false[result].extents[axis]);
    if (const std::optional<int64_t> most = most_bytes(entry, {DType::u8, {larger}}))
      entry.bounds[symbol] = {0, static_cast<double>(*most)};
  }
}

void GraphLowering::lower_loop(const Node& node) {
  const Graph& body = node.regions[1];
  const std::vector<View> initial = views_of(node.inputs);
  std::vector<View> values = initial;
  std::vector<int> buffers(values.size(), kNoBuffer);
  std::set<int> carried;
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& type = graph_.type(node.outputs[i]);
    if (body.outputs()[i] == body.inputs()[i] && type == graph_.type(node.inputs[i])) continue;
    buffers[i] = may_overwrite(node, i) ? initial[i].buffer : empty_buffer(launcher_);
    values[i] = dense_view(buffers[i], type);
    carried.insert(buffers[i]);
  }
  assign(launcher_, initial, buffers);

  const std::vector<BoundAxis> axes = distinct_axes(graph_, node);
  launcher_.add(Loop{extents_at(axes, values), extents_at(axes, initial), {carried.begin(), carried.end()}});
  launcher_.add(While{lower_region(node, 0, values, {})[0]});
  const std::vector<View> next = lower_region(node, 1, values, carried);
  assign(launcher_, next, buffers);
  launcher_.add(Repeat{extents_at(axes, next)});
  for (size_t i = 0; i < values.size(); ++i) define(node.outputs[i], values[i]);
}

}  // namespace kiln
