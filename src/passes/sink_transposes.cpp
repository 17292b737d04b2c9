// Every value is kept as transpose(reshape(base)), either of which may be absent, and operators work on the bases.
#include <algorithm>
#include <map>

#include "interpret/interpreter.h"
#include "passes/passes.h"
#include "passes/reshape_groups.h"
#include "passes/rewriter.h"
#include "support/permutations.h"

namespace kiln {
namespace {

using Result = std::optional<Value>;

/// A value as a transpose of `base`. The axes may be in order.
struct Arrangement {
  Value base;
  Ints axes;

  bool is_plain() const { return std::ranges::is_sorted(axes); }
};

Arrangement arrangement_of(const Graph& graph, Value x) {
  const Node* node = graph.producer(x, Op::transpose);
  if (node == nullptr) return {x, iota(graph.type(x).rank())};
  return {node->inputs[0], node->attrs<AxesAttrs>().axes};
}

/// A list with an entry for each axis of a transpose, in the order of the base's axes.
template <class List>
List for_base(const List& list, const Ints& axes) {
  return permuted(list, inverse(axes));
}

Value plain_reshape(Builder& b, Value x, const Shape& shape) {
  const Node* inner = b.graph().producer(x, Op::reshape);
  // The inner one may hold a check of the run's.
  const bool skips = inner != nullptr && element_count(b.shape(inner->inputs[0])) == element_count(b.shape(x));
  return b.reshape(skips ? inner->inputs[0] : x, shape);
}

Value transpose(Builder& b, Value x, const Ints& outer_axes) {
  const Arrangement inner = arrangement_of(b.graph(), x);
  const Shape& shape = b.shape(inner.base);
  const Ints axes = permuted(inner.axes, outer_axes);
  Ints moved = axes;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  if (std::ranges::is_sorted(moved)) return plain_reshape(b, inner.base, permuted(shape, axes));
  return b.transpose(inner.base, axes);
}

Value to_base(Builder& b, Value x, const Ints& axes) {
  const Tensor* constant = b.graph().constant(x);
  if (constant == nullptr) return transpose(b, x, inverse(axes));
  return b.constant(evaluate_node({Op::transpose, {}, AxesAttrs{inverse(axes)}}, {*constant})[0]);
}

/// The transpose can come second if the axes that the reshape joins are neighbours in the base as well.
Value reshape(Builder& b, Value x, const Shape& shape) {
  const Arrangement old = arrangement_of(b.graph(), x);
  auto groups = old.is_plain() ? std::nullopt : reshape_groups(b.shape(x), shape);
  if (!groups) return plain_reshape(b, x, shape);

  std::ranges::sort(*groups, {}, [&](const ReshapeGroup& group) { return old.axes[group.from[0]]; });
  Ints old_order;
  Ints new_order = iota(std::ssize(shape));
  std::erase_if(new_order, [&](int64_t axis) { return shape[axis] != 1; });
  for (const auto& [from, to] : *groups) {
    for (const int64_t axis : from) old_order.push_back(old.axes[axis]);
    new_order.insert(new_order.end(), to.begin(), to.end());
  }
  if (!std::ranges::is_sorted(old_order)) return plain_reshape(b, x, shape);
  return transpose(b, plain_reshape(b, old.base, permuted(shape, new_order)), inverse(new_order));
}

Value before_reshape(const Graph& graph, Value x) {
  const Node* node = graph.producer(x, Op::reshape);
  return node != nullptr ? node->inputs[0] : x;
}

/// The operand whose arrangement the result takes: of those that fill it, the one that was computed last, since
/// the node can then fuse with that computation.
std::optional<size_t> find_leader(Builder& b, const Values& operands, const Shape& shape) {
  std::optional<size_t> leader;
  std::pair<bool, Value> best;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (b.shape(operands[i]) != shape || b.graph().constant(operands[i]) != nullptr) continue;
    const Value base = before_reshape(b.graph(), arrangement_of(b.graph(), operands[i]).base);
    const std::pair rating(b.graph().producer(base, Op::broadcast) == nullptr, base);
    if (leader && rating <= best) continue;
    leader = i;
    best = rating;
  }
  return leader;
}

/// The shape that an elementwise operand needs when the result goes back from the groups' new axes to their old.
std::optional<Shape> unreshaped(const Shape& operand, const Shape& result, const Shape& old_result,
                                const std::vector<ReshapeGroup>& groups) {
  Shape shape(old_result.size(), 1);
  for (const auto& [from, to] : groups) {
    if (std::ranges::all_of(to, [&](int64_t axis) { return operand[axis] == 1; })) continue;
    if (std::ranges::any_of(to, [&](int64_t axis) { return operand[axis] != result[axis]; })) return std::nullopt;
    for (const int64_t axis : from) shape[axis] = old_result[axis];
  }
  return shape;
}

bool can_fuse_after(const Node* node) {
  constexpr Family kFusing[] = {Family::elementwise, Family::contraction, Family::pool, Family::reduction};
  return node != nullptr && std::ranges::count(kFusing, family_of(node->op)) > 0;
}

/// Works on what the leader was reshaped from.
Result apply_before_reshape(Rewriter& r, const Node& node, Values operands, Value leader) {
  const Value source = before_reshape(r.graph(), leader);
  if (source == leader || !can_fuse_after(r.graph().producer(source))) return std::nullopt;
  const Shape& shape = r.shape(leader);
  const auto groups = reshape_groups(r.shape(source), shape);
  if (!groups) return std::nullopt;
  for (Value& operand : operands) {
    const std::optional<Shape> wanted = unreshaped(r.shape(operand), shape, r.shape(source), *groups);
    if (!wanted) return std::nullopt;
    operand = reshape(r, operand, *wanted);
  }
  return r.reshape(r.emit(node.op, std::move(operands), node.attributes), shape);
}

/// By value id: whether elementwise nodes alone read it.
std::vector<bool> find_elementwise_only(const Graph& graph) {
  std::vector<bool> only(graph.value_count(), true);
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) only[input.id] = only[input.id] && family_of(node.op) == Family::elementwise;
  }
  return only;
}

Result elementwise(Rewriter& r, const Node& node, const std::vector<bool>& elementwise_only) {
  const Shape& shape = r.result_type().shape;
  const std::optional<size_t> leader = find_leader(r, node.inputs, shape);
  if (!leader) return std::nullopt;
  const Arrangement lead = arrangement_of(r.graph(), node.inputs[*leader]);
  Values operands = node.inputs;
  if (!lead.is_plain()) {
    for (Value& operand : operands) operand = to_base(r, operand, lead.axes);
  }
  // A norm's reduction and its elementwise work must keep one shape to fuse.
  Result result;
  if (elementwise_only[r.old_node().inputs[*leader].id]) result = apply_before_reshape(r, node, operands, lead.base);
  if (!result && lead.is_plain()) return std::nullopt;
  return transpose(r, result ? *result : r.emit(node.op, std::move(operands), node.attributes), lead.axes);
}

/// Takes the arrangement that most operands have. One that leaves the last axis alone is cheap to copy from.
Result concat(Rewriter& r, const Node& node) {
  std::map<Ints, int> votes;
  for (const Value part : node.inputs) {
    const Ints axes = arrangement_of(r.graph(), part).axes;
    if (axes.back() != r.rank(part) - 1) ++votes[axes];
  }
  if (votes.empty()) return std::nullopt;
  const Ints axes = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  Values parts = node.inputs;
  for (Value& part : parts) part = to_base(r, part, axes);
  return transpose(r, r.emit(Op::concat, std::move(parts), AxisAttrs{axes[node.attrs<AxisAttrs>().axis]}), axes);
}

Value gather(Rewriter& r, const Node& node, const Arrangement& data) {
  const int64_t axis = data.axes[node.attrs<AxisAttrs>().axis];
  const int64_t added = r.rank(node.inputs[1]);
  Ints axes;
  for (const int64_t old : data.axes) {
    if (old != axis) axes.push_back(old < axis ? old : old + added - 1);
    for (int64_t i = 0; old == axis && i < added; ++i) axes.push_back(axis + i);
  }
  return transpose(r, r.gather(data.base, node.inputs[1], axis), axes);
}

/// A dense layer on a flattened transpose reorders its weights instead.
Result matmul(Rewriter& r, const Node& node) {
  const Tensor* weights = r.graph().constant(node.inputs[1]);
  const Value unflattened = before_reshape(r.graph(), node.inputs[0]);
  const Arrangement input = arrangement_of(r.graph(), unflattened);
  if (weights == nullptr || weights->extents().size() != 2 || input.is_plain()) return std::nullopt;
  const Shape& shape = r.shape(unflattened);
  const Shape features(shape.begin() + 1, shape.end());
  if (input.axes[0] != 0 || r.shape(node.inputs[0]) != Shape{shape[0], element_count(features)}) return std::nullopt;

  Ints extents = to_extents(features);
  Ints axes = inverse(input.axes);
  if (node.attrs<MatMulAttrs>().transposed_rhs) {
    extents.insert(extents.begin(), weights->extents()[0]);
  } else {
    extents.push_back(weights->extents()[1]);
    std::ranges::rotate(axes, axes.begin() + 1);
    for (int64_t& axis : axes) axis = floor_mod(axis - 1, std::ssize(axes));
  }
  const Tensor reordered = evaluate_node({Op::transpose, {}, AxesAttrs{axes}}, {weights->reshaped(extents)})[0];
  const Value flat = plain_reshape(r, input.base, r.shape(node.inputs[0]));
  return r.emit(Op::matmul, {flat, r.constant(reordered.reshaped(weights->extents()))}, node.attributes);
}

/// The attributes with which an operator of one operand does the same to that operand's base.
std::optional<Attributes> attributes_for_base(const Node& node, const Ints& axes) {
  if (family_of(node.op) == Family::reduction) {
    Ints reduced = permuted(axes, node.attrs<AxesAttrs>().axes);
    std::ranges::sort(reduced);
    return AxesAttrs{reduced};
  }
  switch (node.op) {
    case Op::broadcast:
    case Op::ensure_shape: return ShapeAttrs{for_base(node.attrs<ShapeAttrs>().shape, axes)};
    case Op::slice: {
      const auto& [starts, sizes, steps] = node.attrs<SliceAttrs>();
      return SliceAttrs{for_base(starts, axes), for_base(sizes, axes), for_base(steps, axes)};
    }
    case Op::pad: {
      const auto& [before, after, value] = node.attrs<PadAttrs>();
      return PadAttrs{for_base(before, axes), for_base(after, axes), value};
    }
    default: return std::nullopt;
  }
}

Result sink(Rewriter& r, const Node& node) {
  switch (node.op) {
    case Op::transpose: return transpose(r, node.inputs[0], node.attrs<AxesAttrs>().axes);
    case Op::reshape: return reshape(r, node.inputs[0], r.result_type().shape);
    case Op::concat: return concat(r, node);
    case Op::matmul: return matmul(r, node);
    default: break;
  }
  const Arrangement first = arrangement_of(r.graph(), node.inputs[0]);
  if (first.is_plain()) return std::nullopt;
  if (node.op == Op::gather) return gather(r, node, first);
  const std::optional<Attributes> attributes = attributes_for_base(node, first.axes);
  return attributes ? Result(transpose(r, r.emit(node.op, {first.base}, *attributes), first.axes)) : std::nullopt;
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  std::map<const Graph*, std::vector<bool>> elementwise_only;
  return rewrite(graph, [&](Rewriter& r, const Node& node) -> Result {
    if (node.inputs.empty() || r.type(node.inputs[0]).is_list) return std::nullopt;
    if (family_of(node.op) != Family::elementwise) return sink(r, node);
    std::vector<bool>& only = elementwise_only[&r.old_graph()];
    if (only.empty()) only = find_elementwise_only(r.old_graph());
    return elementwise(r, node, only);
  });
}

}  // namespace kiln
