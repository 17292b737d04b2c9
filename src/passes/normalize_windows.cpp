#include "ir/infer.h"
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

Value pad_sides(Builder& b, Value image, Dim before, Dim after, double value) {
  return b.emit(Op::pad, {image}, PadAttrs{{0, 0, before, 0}, {0, 0, after, 0}, value});
}

/// Its kernels need to know the padding, and whether their taps leave the row.
std::optional<Value> normalize_transposed(Rewriter& r, const Node& node) {
  const auto& given = node.attrs<WindowAttrs>();
  const bool knows_padding = is_static(given.pad_before) && is_static(given.pad_after);
  Value image = node.inputs[0];
  if (knows_padding && r.shape(image)[2].is_constant()) return std::nullopt;
  WindowAttrs window = given;
  if (!knows_padding) window.pad_before = window.pad_after = {0, 0};
  if (!r.shape(image)[2].is_constant()) {
    const Dim columns = ceil_div(window_span(window, 1) - 1 + max(0 - window.pad_after[1], 0), window.strides[1]);
    image = pad_sides(r, image, columns, columns, static_cast<double>(window.input_zero_point));
    window.pad_before[1] = window.pad_before[1] + columns * window.strides[1];
    window.pad_after[1] = window.pad_after[1] + columns * window.strides[1];
  }
  const Value result = r.emit(node.op, {image, node.inputs[1]}, window);
  if (knows_padding) return result;
  const Shape beyond = {0, max(0 - given.pad_after[0], 0), max(0 - given.pad_after[1], 0), 0};
  return r.emit(Op::slice, {r.emit(Op::pad, {result}, PadAttrs{Shape(4, 0), beyond, 0})},
                SliceAttrs{{0, given.pad_before[0], given.pad_before[1], 0}, r.result_type().shape, Ints(4, 1)});
}

std::optional<Value> normalize(Rewriter& r, const Node& node) {
  if (node.op == Op::conv_transpose) return normalize_transposed(r, node);
  if (node.op != Op::conv && family_of(node.op) != Family::pool) return std::nullopt;
  WindowAttrs window = node.attrs<WindowAttrs>();
  Values inputs = node.inputs;

  const bool can_clip = window.size[1] <= kWidestClippedWindow &&
                        is_static({r.shape(inputs[0])[2], window.pad_before[1], window.pad_after[1]});
  if (!can_clip && (window.pad_before[1] != 0 || window.pad_after[1] != 0)) {
    const double value =
        node.op == Op::max_pool ? lowest_of(r.dtype(inputs[0])) : static_cast<double>(window.input_zero_point);
    inputs[0] = pad_sides(r, inputs[0], window.pad_before[1], window.pad_after[1], value);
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
