#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln {
namespace {

/// Kernels have separate code for each way in which a tile can overhang the image's sides, so the code grows
/// with the square of the window's width.
constexpr int64_t kWidestClippedWindow = 11;

Value repeat_channels(Builder& b, Value image, int64_t times) {
  const Shape s = b.shape(image);
  const Value repeated = b.broadcast(b.reshape(image, {s[0], s[1], s[2], s[3], 1}), {s[0], s[1], s[2], s[3], times});
  return b.reshape(repeated, {s[0], s[1], s[2], s[3] * times});
}

std::optional<Value> normalize(Rewriter& r, const Node& node) {
  if (node.op != Op::conv && family_of(node.op) != Family::pool) return std::nullopt;
  WindowAttrs window = node.attrs<WindowAttrs>();
  Values inputs = node.inputs;

  if (window.size[1] > kWidestClippedWindow && window.pad_before[1] + window.pad_after[1] != 0) {
    const double value =
        node.op == Op::max_pool ? lowest_of(r.dtype(inputs[0])) : static_cast<double>(window.input_zero_point);
    const PadAttrs sides{{0, 0, window.pad_before[1], 0}, {0, 0, window.pad_after[1], 0}, value};
    inputs[0] = r.emit(Op::pad, {inputs[0]}, sides);
    window.pad_before[1] = window.pad_after[1] = 0;
  }
  if (node.op == Op::conv && window.groups > 1 && r.shape(inputs[1])[3] == 1) {
    const int64_t multiplier = r.shape(inputs[1])[0].constant() / window.groups;
    if (multiplier > 1) {
      inputs[0] = repeat_channels(r, inputs[0], multiplier);
      window.groups *= multiplier;
    }
  }
  if (inputs == node.inputs) return std::nullopt;
  return r.emit(node.op, std::move(inputs), std::move(window));
}

}  // namespace

Graph normalize_windows(const Graph& graph) { return rewrite(graph, normalize); }

}  // namespace kiln
