#include "tosa/legalize/block_builder.h"

#include <algorithm>

#include "interpret/interpreter.h"

namespace kiln::tosa {
namespace {

// Level 8K's limits, which a different spelling can often keep to.
constexpr int64_t kHighestRank = 6;
constexpr size_t kLongestList = 64;

int64_t product_of(const Ints& shape, int64_t first, int64_t end) {
  return product(std::span(shape).subspan(first, end - first));
}

}  // namespace

TensorId BlockBuilder::declare(TensorInfo tensor) {
  block_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(block_.tensors.size() - 1);
}

void BlockBuilder::add(Operator op) {
  op.provenance = provenance_;
  block_.operators.push_back(std::move(op));
}

TensorId BlockBuilder::emit(Opcode opcode, TensorIds inputs, Element element, Ints shape, Attributes attributes) {
  const TensorId result = declare({element, std::move(shape)});
  add({opcode, std::move(inputs), {result}, std::move(attributes)});
  return result;
}

TensorId BlockBuilder::map(Opcode opcode, TensorIds inputs, Attributes attributes) {
  Ints result = shape(inputs[0]);
  for (const TensorId input : inputs) std::ranges::transform(result, shape(input), result.begin(), std::ranges::max);
  const bool compares = opcode == Opcode::equal || opcode == Opcode::greater || opcode == Opcode::greater_equal;
  const Element type = compares ? Element::boolean : element(inputs.back());
  return emit(opcode, std::move(inputs), type, std::move(result), std::move(attributes));
}

TensorId BlockBuilder::constant(Element element, Tensor data) {
  const TensorId result =
      emit(element == Element::shape ? Opcode::const_shape : Opcode::constant, {}, element, data.extents());
  block_.tensors[result].data = std::move(data);
  return result;
}

TensorId BlockBuilder::number(Element element, double value, int64_t rank) {
  return constant(element, Tensor::filled(storage_of(element), Ints(rank, 1), value));
}

TensorId BlockBuilder::shape_constant(const Ints& values) {
  return constant(Element::shape, Tensor::of_integers(DType::i64, {std::ssize(values)}, values));
}

TensorId BlockBuilder::cast(TensorId x, Element to) {
  return element(x) == to ? x : emit(Opcode::cast, {x}, to, shape(x));
}

TensorId BlockBuilder::multiply(TensorId a, TensorId b, int64_t shift) {
  const TensorId amount = number(Element::int8, static_cast<double>(shift));
  const TensorId result = map(Opcode::mul, {a, b});
  block_.operators.back().inputs.push_back(amount);
  return result;
}

TensorId BlockBuilder::negate(TensorId x) {
  const TensorId zero = number(element(x), 0);
  return emit(Opcode::negate, {x, zero, zero}, element(x), shape(x));
}

TensorId BlockBuilder::rescale(const Scaling& scaling, Element to, int64_t zero_point) {
  const auto list = [&](Element type, const Ints& values) {
    return constant(type, Tensor::of_integers(storage_of(type), {std::ssize(values)}, values));
  };
  Attributes attributes = scaling.attributes;
  attributes.per_channel = scaling.multipliers.size() > 1;
  return emit(Opcode::rescale,
              {scaling.input, list(attributes.scale32 ? Element::int32 : Element::int16, scaling.multipliers),
               list(Element::int8, scaling.shifts), list(element(scaling.input), {scaling.input_zero_point}),
               list(to, {zero_point})},
              to, shape(scaling.input), attributes);
}

TensorId BlockBuilder::split_into_bytes(TensorId x, int64_t count) {
  TensorIds planes = {cast(x, Element::int8)};
  for (int64_t byte = 1; byte < count; ++byte)
    planes.push_back(cast(map(Opcode::arithmetic_right_shift, x, static_cast<double>(8 * byte)), Element::int8));
  return concat(planes, 0);
}

TensorId BlockBuilder::join_bytes(TensorId bytes) {
  const auto plane = [&](int64_t byte) { return cast(slice(bytes, 0, byte, 1), Element::int32); };
  TensorId whole = plane(shape(bytes)[0] - 1);
  for (int64_t byte = shape(bytes)[0] - 2; byte >= 0; --byte)
    whole = map(Opcode::bitwise_or,
                {map(Opcode::logical_left_shift, whole, 8), map(Opcode::bitwise_and, plane(byte), UINT8_MAX)});
  return whole;
}

TensorId BlockBuilder::reshape(TensorId x, const Ints& shape) {
  if (this->shape(x) == shape) return x;
  if (const std::optional<Tensor> data = block_.tensors[x].data) return constant(element(x), data->reshaped(shape));
  if (const auto earlier = before_reshapes_.find(x); earlier != before_reshapes_.end()) x = earlier->second;
  if (this->shape(x) == shape) return x;
  const TensorId result = emit(Opcode::reshape, {x, shape_constant(shape)}, element(x), shape);
  before_reshapes_[result] = x;
  return result;
}

TensorId BlockBuilder::transpose(TensorId x, const Ints& axes) {
  const Ints from = shape(x);
  Ints to;
  for (const int64_t axis : axes) to.push_back(from[axis]);
  Ints moved = axes;
  std::erase_if(moved, [&](int64_t axis) { return from[axis] == 1; });
  if (std::ranges::is_sorted(moved)) return reshape(x, to);
  if (const std::optional<Tensor> data = block_.tensors[x].data)
    return constant(element(x), evaluate_node({Op::transpose, {}, AxesAttrs{axes}}, {*data})[0]);
  if (rank(x) <= kHighestRank) return emit(Opcode::transpose, {x}, element(x), to, {.perms = axes});

  // Axes that stay neighbours move as one.
  Ints firsts;
  Ints extents;
  for (size_t i = 0; i < moved.size(); ++i) {
    if (i == 0 || moved[i] < moved[i - 1] || product_of(from, moved[i - 1] + 1, moved[i]) != 1) {
      firsts.push_back(moved[i]);
      extents.push_back(1);
    }
    extents.back() *= from[moved[i]];
  }
  Ints order;
  Ints merged(firsts.size());
  for (const int64_t first : firsts) {
    const int64_t place = std::ranges::count_if(firsts, [&](int64_t other) { return other < first; });
    merged[place] = extents[order.size()];
    order.push_back(place);
  }
  return reshape(emit(Opcode::transpose, {reshape(x, merged)}, element(x), extents, {.perms = order}), to);
}

TensorId BlockBuilder::broadcast(TensorId x, const Ints& shape) {
  const Ints from = this->shape(x);
  if (from == shape) return x;
  Ints extents;
  Ints multiples;
  Ints tiled;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // An axis that is not repeated can join the one before it.
    if (axis == 0 || rank(x) <= kHighestRank || (from[axis] != shape[axis] && extents.back() != 1)) {
      for (Ints* list : {&extents, &multiples, &tiled}) list->push_back(1);
    }
    extents.back() *= from[axis];
    multiples.back() *= shape[axis] / from[axis];
    tiled.back() *= shape[axis];
  }
  return reshape(emit(Opcode::tile, {reshape(x, extents), shape_constant(multiples)}, element(x), tiled), shape);
}

TensorId BlockBuilder::slice(TensorId x, const Ints& starts, const Ints& sizes) {
  if (sizes == shape(x)) return x;
  return emit(Opcode::slice, {x, shape_constant(starts), shape_constant(sizes)}, element(x), sizes);
}

TensorId BlockBuilder::slice(TensorId x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  Ints sizes = shape(x);
  Ints starts(sizes.size(), 0);
  const int64_t extent = std::exchange(sizes[axis], size);
  starts[axis] = start;
  if (step == 1 || size == 1) return slice(x, starts, sizes);
  if (step < 0) return map(Opcode::reverse, {slice(x, axis, start + (size - 1) * step, size, -step)}, {.axis = axis});

  // Each position heads a group of `step`, of which the last may need filling up.
  const int64_t outer = product_of(sizes, 0, axis);
  const int64_t inner = product_of(sizes, axis + 1, rank(x));
  const int64_t available = std::min(size * step, extent - start);
  const TensorId run = slice(reshape(x, {outer, extent, inner}), 1, start, available);
  const TensorId groups = reshape(pad(run, {0, 0, 0}, {0, size * step - available, 0}, 0), {outer, size, step, inner});
  return reshape(slice(groups, 2, 0, 1), sizes);
}

TensorId BlockBuilder::pad(TensorId x, const Ints& before, const Ints& after, double value) {
  Ints result = shape(x);
  Ints amounts;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    result[axis] += before[axis] + after[axis];
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  if (result == shape(x)) return x;
  return emit(Opcode::pad, {x, shape_constant(amounts), number(element(x), value)}, element(x), result);
}

TensorId BlockBuilder::concat(TensorIds parts, int64_t axis) {
  while (parts.size() > 1) {
    TensorIds joined;
    for (size_t first = 0; first < parts.size(); first += kLongestList) {
      const std::span<const TensorId> some =
          std::span(parts).subspan(first, std::min(kLongestList, parts.size() - first));
      Ints result = shape(some[0]);
      for (const TensorId part : some.subspan(1)) result[axis] += shape(part)[axis];
      joined.push_back(some.size() == 1 ? some[0]
                                        : emit(Opcode::concat, {some.begin(), some.end()}, element(some[0]), result,
                                               {.axis = axis}));
    }
    parts = joined;
  }
  return parts[0];
}

TensorId BlockBuilder::gather(TensorId data, TensorId indices, int64_t axis, const Ints& shape) {
  if (element(data) == Element::boolean)
    return cast(gather(cast(data, Element::int8), indices, axis, shape), Element::boolean);
  const Ints from = this->shape(data);
  const int64_t outer = product_of(from, 0, axis);
  const int64_t inner = product_of(from, axis + 1, rank(data));
  const int64_t count = product(this->shape(indices));
  const TensorIds operands = {reshape(data, {outer, from[axis], inner}),
                              broadcast(reshape(indices, {1, count}), {outer, count})};
  return reshape(emit(Opcode::gather, operands, element(data), {outer, count, inner}), shape);
}

}  // namespace kiln::tosa
