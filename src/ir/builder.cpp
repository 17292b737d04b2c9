#include "ir/builder.h"

#include <algorithm>

namespace kiln {

Value Builder::emit(Op op, Values inputs, Attributes attributes) {
  return emit_all(op, std::move(inputs), std::move(attributes)).at(0);
}

Values Builder::emit_all(Op op, Values inputs, Attributes attributes, std::vector<Graph> regions) {
  // A constant takes no time, so no layer is charged for it.
  Provenance provenance = op == Op::constant ? Provenance{} : provenance_;
  return graph_.add_node({op, std::move(inputs), std::move(attributes), std::move(regions), std::move(provenance)})
      .outputs;
}

Value Builder::apply(Op op, Values operands, Attributes attributes) {
  int64_t highest = 0;
  for (const Value operand : operands) highest = std::max(highest, rank(operand));
  for (Value& operand : operands) operand = with_rank(operand, highest);
  return emit(op, std::move(operands), std::move(attributes));
}

Value Builder::reshape(Value x, Shape shape) {
  if (shape == this->shape(x)) return x;
  if (const Tensor* data = graph_.constant(x); data != nullptr && element_count(shape) == data->size()) {
    return constant(data->reshaped(to_extents(shape)));
  }
  return emit(Op::reshape, {x}, ShapeAttrs{std::move(shape)});
}

Value Builder::with_rank(Value x, int64_t rank) {
  Shape extended = shape(x);
  if (rank > std::ssize(extended)) extended.insert(extended.begin(), rank - std::ssize(extended), 1);
  return reshape(x, std::move(extended));
}

Value Builder::broadcast(Value x, Shape shape) {
  x = with_rank(x, std::ssize(shape));
  return shape == this->shape(x) ? x : emit(Op::broadcast, {x}, ShapeAttrs{std::move(shape)});
}

Value Builder::transpose(Value x, Ints axes) {
  return axes == iota(rank(x)) ? x : emit(Op::transpose, {x}, AxesAttrs{std::move(axes)});
}

Value Builder::slice(Value x, int64_t axis, Dim start, Dim size, int64_t step) {
  if (start == 0 && step == 1 && size == shape(x).at(axis)) return x;
  SliceAttrs slice{Shape(rank(x), 0), shape(x), Ints(rank(x), 1)};
  slice.starts.at(axis) = start;
  slice.sizes.at(axis) = size;
  slice.steps.at(axis) = step;
  return emit(Op::slice, {x}, std::move(slice));
}

Value Builder::concat(Values parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : emit(Op::concat, std::move(parts), AxisAttrs{axis});
}

Value Builder::gather(Value data, const Ints& indices, int64_t axis) {
  if (shape(data).at(axis) == std::ssize(indices) && indices == iota(std::ssize(indices))) return data;
  return gather(data, constant(Tensor::of_integers(DType::i32, {std::ssize(indices)}, indices)), axis);
}

}  // namespace kiln
