#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "interpret/primitives.h"

namespace kiln {
namespace {

template <int64_t Size>
void read_row(const std::byte* from, int64_t stride, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * Size, from + i * stride * Size, Size);
}

/// Reads `input` at `offset + dot(index, strides)` for every index of the result. Whole filters pass through here,
/// so it goes row by row.
Tensor read_strided(const Tensor& input, const Type& result, const Ints& strides, int64_t offset = 0) {
  TensorBuffer output(result.dtype, result.extents());
  if (output.size() == 0) return std::move(output).finish();
  const auto size = static_cast<uint64_t>(size_of(result.dtype));
  const auto read = std::array{read_row<1>, read_row<2>, read_row<4>, read_row<8>}[std::countr_zero(size)];
  Ints rows = output.extents();
  const int64_t length = rows.empty() ? 1 : std::exchange(rows.back(), 1);
  int64_t row = 0;
  for_each_index(rows, [&](const Ints& index) {
    read(input.element(offset + dot(index, strides)), rows.empty() ? 0 : strides.back(), output.element(row++ * length),
         length);
  });
  return std::move(output).finish();
}

/// Copies `part` into `output` with its first element at `corner`.
void place(TensorBuffer& output, const Tensor& part, const Ints& corner) {
  const Ints strides = dense_strides(output.extents());
  const int64_t offset = dot(corner, strides);
  int64_t in = 0;
  for_each_index(part.extents(),
                 [&](const Ints& index) { output.set_element(offset + dot(index, strides), part.element(in++)); });
}

Tensor transpose(const Tensor& input, const Ints& axes, const Type& result) {
  Ints moved = axes;
  std::erase_if(moved, [&](int64_t axis) { return input.extents()[axis] == 1; });
  if (std::ranges::is_sorted(moved)) return input.reshaped(result.extents());
  const Ints source = dense_strides(input.extents());
  Ints strides;
  for (const int64_t axis : axes) strides.push_back(source[axis]);
  return read_strided(input, result, strides);
}

Tensor slice(const Tensor& input, const SliceAttrs& slice, const Type& result) {
  if (element_count(result.shape) == 0) return {result.dtype, result.extents(), {}};
  Ints strides = dense_strides(input.extents());
  const int64_t offset = dot(to_extents(slice.starts), strides);
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= slice.sizes[axis] == 1 ? 0 : slice.steps[axis];
  return read_strided(input, result, strides, offset);
}

Tensor pad(const Tensor& input, const PadAttrs& pad, const Type& result) {
  TensorBuffer output(result.dtype, result.extents());
  for (int64_t out = 0, count = output.size(); out < count; ++out) output.set_real(out, pad.value);
  place(output, input, to_extents(pad.before));
  return std::move(output).finish();
}

Tensor concat(const Tensors& parts, int64_t axis, const Type& result) {
  TensorBuffer output(result.dtype, result.extents());
  Ints corner(result.rank(), 0);
  for (const Tensor& part : parts) {
    place(output, part, corner);
    corner[axis] += part.extents()[axis];
  }
  return std::move(output).finish();
}

Tensor gather(const Tensor& data, const Tensor& indices, int64_t axis, const Type& result) {
  const std::span<const int64_t> extents = data.extents();
  const int64_t limit = extents[axis];
  const int64_t inner = product(extents.subspan(axis + 1));
  TensorBuffer output(result.dtype, result.extents());
  int64_t out = 0;
  for_each_index(Ints{product(extents.first(axis)), indices.size(), inner}, [&](const Ints& at) {
    const int64_t index = indices.integer(at[1]);
    require(index >= 0 && index < limit, "the index {} is outside an axis of {}", index, limit);
    output.set_element(out++, data.element((at[0] * limit + index) * inner + at[2]));
  });
  return std::move(output).finish();
}

}  // namespace

Tensor evaluate_movement(const Node& node, const Tensors& operands, const Type& result) {
  const Tensor& input = operands[0];
  switch (node.op) {
    case Op::ensure_shape:
    case Op::reshape: return input.reshaped(result.extents());
    case Op::broadcast: return read_strided(input, result, broadcast_strides(input.extents()));
    case Op::transpose: return transpose(input, node.attrs<AxesAttrs>().axes, result);
    case Op::slice: return slice(input, node.attrs<SliceAttrs>(), result);
    case Op::pad: return pad(input, node.attrs<PadAttrs>(), result);
    case Op::concat: return concat(operands, node.attrs<AxisAttrs>().axis, result);
    case Op::gather: return gather(input, operands[1], node.attrs<AxisAttrs>().axis, result);
    default: internal_error("not a data movement");
  }
}

}  // namespace kiln
