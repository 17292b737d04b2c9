#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

std::optional<Value> fold(Rewriter& r, const Node& node) {
  if (node.op != Op::conv && node.op != Op::sum_pool) return std::nullopt;
  const Node* padding = r.graph().producer(node.inputs[0], Op::pad);
  if (padding == nullptr) return std::nullopt;
  const auto& [before, after, value] = padding->attrs<PadAttrs>();
  WindowAttrs window = node.attrs<WindowAttrs>();
  const bool adds_nothing = value == static_cast<double>(window.input_zero_point);
  if (!adds_nothing || before[0] + after[0] != 0 || before[3] + after[3] != 0) return std::nullopt;
  for (int axis = 0; axis < 2; ++axis) {
    window.pad_before[axis] = window.pad_before[axis] + before[axis + 1];
    window.pad_after[axis] = window.pad_after[axis] + after[axis + 1];
  }
  Values inputs = node.inputs;
  inputs[0] = padding->inputs[0];
  r.absorb(*padding);
  return r.emit(node.op, std::move(inputs), std::move(window));
}

}  // namespace

Graph fold_pads(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace kiln
