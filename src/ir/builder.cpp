#include "ir/builder.h"

#include <algorithm>

namespace kiln {

Value Builder::emit(Op op, Values inputs, Attributes attributes) {
  return emit_all(op, std::move(inputs), std::move(attributes)).at(0);
}

Values Builder::emit_all(Op op, Values inputs, Attributes attributes, std::vector<Graph> regions) {
  if (std::ranges::any_of(inputs, [&](Value input) { return !is_static(shape(input)); }))
    reconcile(op, inputs, attributes);
  // A constant takes no time, so no layer is charged for it.
  Provenance provenance = op == Op::constant ? Provenance{} : provenance_;
  // Folding a long chain into one node, link by link, would otherwise copy ever longer lists.
  constexpr ptrdiff_t kKeptAtEachEnd = 64;
  if (op != Op::offload && std::ssize(provenance) > 2 * kKeptAtEachEnd)
    provenance.erase(provenance.begin() + kKeptAtEachEnd, provenance.end() - kKeptAtEachEnd);
  return graph_.add_node({op, std::move(inputs), std::move(attributes), std::move(regions), std::move(provenance)})
      .outputs;
}

Value Builder::ensure_shape(Value x, Shape shape) {
  const Shape& own = this->shape(x);
  for (size_t axis = 0; axis < std::min(own.size(), shape.size()); ++axis) {
    if (!own[axis].is_constant() || shape[axis].is_constant()) continue;
    const Dim excess = std::exchange(shape[axis], own[axis]) - own[axis];
    emit_all(Op::require_extents, {},
             RequireAttrs{{excess, 0 - excess}, fmt::format("the shape {} disagrees with another", to_string(own))});
  }
  if (shape == own) return x;
  return graph_.add_node({Op::ensure_shape, {x}, ShapeAttrs{std::move(shape)}, {}, provenance_}).output();
}

Value Builder::ensure_extent(Value x, int64_t axis, Dim extent) {
  Shape wanted = shape(x);
  wanted[axis] = extent;
  return ensure_shape(x, wanted);
}

void Builder::unify(Value& a, int64_t axis_of_a, Value& b, int64_t axis_of_b) {
  if (axis_of_a < 0 || axis_of_a >= rank(a) || axis_of_b < 0 || axis_of_b >= rank(b)) return;
  if (!shape(b)[axis_of_b].is_constant()) {
    b = ensure_extent(b, axis_of_b, shape(a)[axis_of_a]);
  } else if (!shape(a)[axis_of_a].is_constant()) {
    a = ensure_extent(a, axis_of_a, shape(b)[axis_of_b]);
  }
}

void Builder::reconcile(Op op, Values& inputs, const Attributes& attributes) {
  if (info(op).operand_count >= 0 && info(op).operand_count != std::ssize(inputs)) return;
  Value& first = inputs[0];
  switch (op) {
    case Op::concat:
      // The first round finds a static extent if there is one, and the second spreads it.
      for (size_t i = 0; i < 2 * inputs.size(); ++i) {
        for (int64_t axis = 0; axis < rank(first); ++axis) {
          if (axis != std::get<AxisAttrs>(attributes).axis) unify(first, axis, inputs[i % inputs.size()], axis);
        }
      }
      break;
    case Op::matmul:
      unify(first, rank(first) - 1, inputs[1],
            rank(inputs[1]) - (std::get<MatMulAttrs>(attributes).transposed_rhs ? 1 : 2));
      break;
    case Op::conv:
    case Op::conv_transpose:
      if (rank(first) == 4 && rank(inputs[1]) == 4 && !shape(first)[3].is_constant())
        first = ensure_extent(first, 3, shape(inputs[1])[3] * std::get<WindowAttrs>(attributes).groups);
      break;
    case Op::scatter:
      unify(inputs[1], 0, inputs[2], 0);
      unify(first, 1, inputs[2], 1);
      break;
    case Op::fft:
    case Op::suppress_boxes:
      for (int64_t axis = 0; axis < rank(inputs[1]); ++axis) unify(first, axis, inputs[1], axis);
      if (op == Op::suppress_boxes && rank(first) > 0 && !shape(first).back().is_constant())
        first = ensure_extent(first, rank(first) - 1, 4);
      break;
    case Op::write_state: first = ensure_shape(first, std::get<StateAttrs>(attributes).type.shape); break;
    default: break;
  }
}

Value Builder::apply(Op op, Values operands, Attributes attributes) {
  int64_t highest = 0;
  for (const Value operand : operands) highest = std::max(highest, rank(operand));
  for (Value& operand : operands) operand = with_rank(operand, highest);
  return emit(op, std::move(operands), std::move(attributes));
}

Value Builder::reshape(Value x, Shape shape) {
  if (shape == this->shape(x)) return x;
  if (const Tensor* data = graph_.constant(x);
      data != nullptr && is_static(shape) && element_count(shape) == data->size()) {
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
