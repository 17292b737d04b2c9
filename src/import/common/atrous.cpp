#include "import/common/atrous.h"

#include <algorithm>
#include <ranges>

#include "import/common/geometry.h"

namespace kiln {
namespace {

constexpr size_t kLongestChain = 64;

/// The operand of the `space_to_batch` by `block` that made `x`.
std::optional<Value> before_batching(const Graph& graph, Value x, const Shape& block) {
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    const Node* merge = graph.producer(x, Op::reshape);
    const Node* move = merge != nullptr ? graph.producer(merge->inputs[0], Op::transpose) : nullptr;
    const Node* split = move != nullptr ? graph.producer(move->inputs[0], Op::reshape) : nullptr;
    if (split == nullptr || graph.type(split->inputs[0]).rank() <= axis) return std::nullopt;
    Shape parts = graph.type(split->inputs[0]).shape;
    parts[axis] = floor_div(parts[axis], block[axis - 1]);
    Shape merged = parts;
    merged[0] = merged[0] * block[axis - 1];
    parts.insert(parts.begin() + axis + 1, block[axis - 1]);
    Ints order = iota(std::ssize(parts));
    std::rotate(order.begin(), order.begin() + axis + 1, order.begin() + axis + 2);
    if (graph.type(split->output()).shape != parts || move->attrs<AxesAttrs>().axes != order ||
        graph.type(x).shape != merged)
      return std::nullopt;
    x = split->inputs[0];
  }
  return x;
}

/// The operand that carries the batch.
std::optional<Value> batched_operand(const Graph& graph, const Node& node) {
  for (const Value input : node.inputs) {
    const Shape& shape = graph.type(input).shape;
    if (!shape.empty() && shape[0] == graph.type(node.output()).shape[0]) return input;
  }
  return std::nullopt;
}

/// A tensor as it would be without space-to-batch, with the block size of each of its axes.
struct Dense {
  Value value;
  Ints block;
};

Ints without_ones(Ints block) {
  std::erase(block, 1);
  return block;
}

/// Only a reshape that adds or drops one axis of 1, as those around a one-dimensional convolution do.
std::optional<Dense> replay_reshape(Builder& b, const Node& node, Dense x) {
  const Shape& from = b.shape(node.inputs[0]);
  const Shape& to = b.shape(node.output());
  for (int64_t axis = 1; axis <= std::ssize(from); ++axis) {
    if (with_unit_axis(from, axis) == to) {
      x.block.insert(x.block.begin() + axis, 1);
      return Dense{b.reshape(x.value, with_unit_axis(b.shape(x.value), axis)), x.block};
    }
    if (axis < std::ssize(from) && from[axis] == 1 && x.block[axis] == 1 && without_axes(from, {axis}) == to) {
      x.block.erase(x.block.begin() + axis);
      return Dense{b.reshape(x.value, without_axes(b.shape(x.value), {axis})), x.block};
    }
  }
  return std::nullopt;
}

std::optional<Dense> replay_transpose(Builder& b, const Node& node, const Dense& x) {
  const Ints& axes = node.attrs<AxesAttrs>().axes;
  Ints block;
  Ints blocked_axes;
  for (const int64_t axis : axes) {
    block.push_back(x.block[axis]);
    if (x.block[axis] != 1) blocked_axes.push_back(axis);
  }
  if (axes[0] != 0 || !std::ranges::is_sorted(blocked_axes)) return std::nullopt;
  return Dense{b.transpose(x.value, axes), block};
}

std::optional<Dense> replay_convolution(Builder& b, const Node& node, const Dense& x) {
  WindowAttrs window = node.attrs<WindowAttrs>();
  const bool is_plain =
      window.strides == Ints{1, 1} && window.pad_before == Shape{0, 0} && window.pad_after == Shape{0, 0};
  if (!is_plain || x.block[3] != 1) return std::nullopt;
  for (int axis = 0; axis < 2; ++axis) window.dilations[axis] = checked_mul(window.dilations[axis], x.block[axis + 1]);
  return Dense{b.emit(Op::conv, {x.value, node.inputs[1]}, window), x.block};
}

std::optional<Dense> replay_ensure_shape(Builder& b, const Node& node, const Dense& x) {
  Shape shape = b.shape(x.value);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim wanted = b.shape(node.output())[axis];
    if (wanted == b.shape(node.inputs[0])[axis]) continue;
    if (axis == 0 || x.block[axis] != 1) return std::nullopt;
    shape[axis] = wanted;
  }
  return Dense{b.ensure_shape(x.value, shape), x.block};
}

/// The other operands must be the same all over the batch and the cropped axes.
std::optional<Dense> replay_elementwise(Builder& b, const Node& node, Value batched, const Dense& x) {
  Values inputs = node.inputs;
  for (Value& input : inputs) {
    for (size_t axis = 0; input != batched && axis < x.block.size(); ++axis) {
      if ((axis == 0 || x.block[axis] != 1) && b.shape(input)[axis] != 1) return std::nullopt;
    }
    if (input == batched) input = x.value;
  }
  return Dense{b.emit(node.op, inputs, node.attributes), x.block};
}

std::optional<Dense> replay(Builder& b, const Node& node, const Dense& x) {
  const Value batched = *batched_operand(b.graph(), node);
  Builder own = b;
  own.set_provenance(merged(b.provenance(), node.provenance));
  if (family_of(node.op) == Family::elementwise || node.op == Op::prelu || node.op == Op::elu)
    return replay_elementwise(own, node, batched, x);
  if (node.op == Op::conv && batched == node.inputs[0]) return replay_convolution(own, node, x);
  if (node.op == Op::ensure_shape) return replay_ensure_shape(own, node, x);
  if (node.op == Op::transpose) return replay_transpose(own, node, x);
  return node.op == Op::reshape ? replay_reshape(own, node, x) : std::nullopt;
}

/// Crops `x`, and where it was padded just before, pads it less instead.
Value crop(Builder& b, Value x, const Shape& before, const Shape& after) {
  PadAttrs pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
  if (const Node* padding = b.graph().producer(x, Op::pad)) {
    pad = padding->attrs<PadAttrs>();
    x = padding->inputs[0];
  }
  SliceAttrs kept{Shape(b.rank(x), 0), b.shape(x), Ints(b.rank(x), 1)};
  for (size_t axis = 1; axis < kept.sizes.size(); ++axis) {
    const Dim front = pad.before[axis] - (axis <= before.size() ? before[axis - 1] : 0);
    const Dim back = pad.after[axis] - (axis <= after.size() ? after[axis - 1] : 0);
    pad.before[axis] = max(front, 0);
    pad.after[axis] = max(back, 0);
    kept.starts[axis] = max(0 - front, 0);
    kept.sizes[axis] = kept.sizes[axis] + front + back;
  }
  x = b.emit(Op::pad, {x}, pad);
  return kept.sizes == b.shape(x) ? x : b.emit(Op::slice, {x}, kept);
}

}  // namespace

std::optional<Value> as_dilated_convolution(Builder& b, Value batched, const Shape& block, const Shape& before,
                                            const Shape& after) {
  if (!is_static(block) || std::ssize(block) >= b.rank(batched) || element_count(b.shape(batched)) == 0)
    return std::nullopt;
  for (size_t i = 0; i < block.size(); ++i) {
    if (block[i].constant() < 1 || (block[i] == 1 && before[i] + after[i] != 0)) return std::nullopt;
  }
  if (without_ones(to_extents(block)).empty()) return std::nullopt;

  std::vector<const Node*> chain;
  std::optional<Value> source;
  for (Value x = batched; !(source = before_batching(b.graph(), x, block));) {
    const Node* node = b.graph().producer(x);
    if (node == nullptr || node->outputs.size() != 1 || b.rank(x) == 0 || chain.size() == kLongestChain)
      return std::nullopt;
    const std::optional<Value> operand = batched_operand(b.graph(), *node);
    if (!operand) return std::nullopt;
    chain.push_back(node);
    x = *operand;
  }

  const auto for_all_axes = [&](Value x) {
    Ints sizes = to_extents(block);
    sizes.insert(sizes.begin(), 1);
    sizes.resize(b.rank(x), 1);
    return sizes;
  };
  // Nothing in the chain pads or strides, so cropping its operand crops its result by as much.
  std::optional<Dense> dense = Dense{crop(b, *source, before, after), for_all_axes(*source)};
  for (const Node* node : std::views::reverse(chain)) {
    if (dense) dense = replay(b, *node, *dense);
  }
  return dense && dense->block == for_all_axes(batched) ? std::optional(dense->value) : std::nullopt;
}

}  // namespace kiln
