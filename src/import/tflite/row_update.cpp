#include "import/tflite/row_update.h"

#include <algorithm>

namespace kiln::tflite {
namespace {

/// The first element of `base`, plus `offset`.
struct Sum {
  Value base;
  int64_t offset = 0;
};

/// Follows a vector's first element back through the nodes that pack it and count on from it.
Sum first_element(const Graph& graph, Value value) {
  Sum sum{value};
  for (const Node* node = graph.producer(value); node != nullptr; node = graph.producer(sum.base)) {
    const bool packs =
        node->op == Op::reshape || (node->op == Op::concat && graph.type(node->inputs[0]).shape == Shape{1});
    const Tensor* addend = node->op == Op::add ? graph.constant(node->inputs[1]) : nullptr;
    if (addend != nullptr && addend->dtype() == DType::i32 && addend->size() == 1) {
      sum.offset += addend->integer(0);
    } else if (!packs) {
      break;
    }
    sum.base = node->inputs[0];
  }
  return sum;
}

/// The slice that makes the value, if it keeps all axes but the first whole, and only the run knows its length.
const Node* rows_of(const Graph& graph, Value value) {
  const Node* node = graph.producer(value, Op::slice);
  if (node == nullptr) return nullptr;
  const auto& [starts, sizes, steps] = node->attrs<SliceAttrs>();
  const Shape& whole = graph.type(node->inputs[0]).shape;
  const bool are_rows = std::equal(sizes.begin() + 1, sizes.end(), whole.begin() + 1) &&
                        std::count(starts.begin() + 1, starts.end(), Dim(0)) + 1 == std::ssize(starts);
  return are_rows && !sizes[0].is_constant() ? node : nullptr;
}

/// Input `index` of the SLICE that makes the operator's input `part`.
std::optional<Value> slice_operand(Operator& op, size_t part, size_t index) {
  const std::vector<int> result = {op.info().inputs[part]};
  const std::vector<OperatorInfo>& operators = op.tensors().subgraph().operators;
  const auto slice = std::ranges::find(operators, result, &OperatorInfo::outputs);
  if (slice == operators.end() || slice->is_custom || slice->name != "SLICE") return std::nullopt;
  return op.tensors().get(slice->inputs.at(index));
}

}  // namespace

std::optional<Value> as_row_update(Operator& op, const Values& parts) {
  if (parts.size() != 3) return std::nullopt;
  const Node* head = rows_of(op.graph(), parts[0]);
  const Node* tail = rows_of(op.graph(), parts[2]);
  if (head == nullptr || tail == nullptr || head->inputs != tail->inputs) return std::nullopt;
  const Value list = head->inputs[0];
  const Shape& shape = op.shape(list);
  Shape row = shape;
  row[0] = 1;
  const auto& after = tail->attrs<SliceAttrs>();
  if (head->attrs<SliceAttrs>().starts[0] != 0 || after.starts[0] + after.sizes[0] != shape[0] ||
      op.rank(parts[1]) != op.rank(list) || op.shape(parts[1])[0] != 1)
    return std::nullopt;

  const std::optional<Value> head_sizes = slice_operand(op, 0, 2);
  const std::optional<Value> tail_starts = slice_operand(op, 2, 1);
  if (!head_sizes || !tail_starts) return std::nullopt;
  const Sum end = first_element(op.graph(), *head_sizes);
  const Sum restart = first_element(op.graph(), *tail_starts);
  if (end.base != restart.base || end.offset + 1 != restart.offset || element_count(op.shape(end.base)) != 1)
    return std::nullopt;

  Value index = op.reshape(op.cast(op.clamp(end.base, INT32_MIN, INT32_MAX), DType::i32), {1});
  if (end.offset != 0) index = op.apply(Op::add, index, static_cast<double>(end.offset));
  const Dim width = element_count(row);
  const Values operands = {op.reshape(list, {shape[0], width}), index,
                           op.reshape(op.ensure_shape(parts[1], row), {1, width})};
  return op.reshape(op.emit(Op::scatter, operands, ScatterAttrs{Update::replace}), shape);
}

}  // namespace kiln::tflite
