// Layout, gathers, scatters and RESIZE.

#include <algorithm>
#include <array>

#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/tosa/lowerer.h"

namespace kiln::tosa {
namespace {

Value pad(Call& call) {
  const Ints amounts = call.shape_input(1);
  Shape before;
  Shape after;
  for (size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).emplace_back(amounts[i]);
  return pad_with(call, call.stored_input(0), before, after, call.reshape(call.stored_input(2), {}));
}

Value reverse(Call& call) {
  const int64_t extent = call.input_info(0).shape[call.attributes.axis];
  return call.slice(call.stored_input(0), call.attributes.axis, extent - 1, extent, -1);
}

Value slice(Call& call) {
  const Shape starts = to_shape(call.shape_input(1));
  return call.emit(Op::slice, {call.stored_input(0)},
                   SliceAttrs{starts, to_shape(call.shape_input(2)), Ints(starts.size(), 1)});
}

/// The batches are laid end to end, so an index must be checked before it can reach a neighbour.
Value scatter(Call& call) {
  const Ints& shape = call.input_info(0).shape;
  const Value starts = call.apply(Op::mul, positions(call, shape[0], 1), static_cast<double>(shape[1]));
  const Value rows = call.apply(Op::add, {checked_indices(call, call.input(1), shape[1]), starts});
  const Dim count = element_count(call.shape(rows));
  const Values operands = {call.reshape(call.input(0), {shape[0] * shape[1], shape[2]}), call.reshape(rows, {count}),
                           call.reshape(call.input(2), {count, shape[2]})};
  return call.reshape(call.emit(Op::scatter, operands, ScatterAttrs{}), to_shape(shape));
}

/// Output position i lies at (i * denominator + offset) / numerator. Integer results keep the numerator as a factor.
Value resize_axis(Call& call, Value x, int64_t axis) {
  const Ints scale = call.shape_input(1);
  const int64_t numerator = scale[2 * axis - 2];
  const int64_t denominator = scale[2 * axis - 1];
  const int64_t offset = call.shape_input(2)[axis - 1];
  const int64_t last = call.input_info(0).shape[axis] - 1;
  const int64_t count = call.output_info().shape[axis];
  const bool is_nearest = call.attributes.mode == ResizeMode::nearest;
  const double unit = call.dtype(x) == DType::f32 ? static_cast<double>(numerator) : 1;

  std::array<Ints, 2> neighbours;
  std::array<std::vector<double>, 2> weights;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = i * denominator + offset;
    const int64_t past = floor_mod(place, numerator);
    const int64_t first = floor_div(place, numerator) + (is_nearest && 2 * past >= numerator ? 1 : 0);
    for (int side = 0; side < 2; ++side) {
      neighbours[side].push_back(std::clamp<int64_t>(first + side, 0, last));
      weights[side].push_back(static_cast<double>(side == 0 ? numerator - past : past) / unit);
    }
  }
  if (is_nearest) return call.gather(x, neighbours[0], axis);

  const DType dtype = is_float(call.output_info().element) ? DType::f32 : call.output_dtype();
  Ints along_axis(4, 1);
  along_axis[axis] = count;
  const auto term = [&](int side) {
    const Value pixels = call.cast(call.gather(x, neighbours[side], axis), dtype);
    return call.apply(Op::mul, {pixels, call.constant(Tensor::of_reals(dtype, along_axis, weights[side]))});
  };
  return call.apply(Op::add, {term(0), term(1)});
}

std::optional<Value> compute(Call& call) {
  switch (call.op.opcode) {
    case Opcode::concat: return call.concat(call.stored_inputs(), call.attributes.axis);
    case Opcode::pad: return pad(call);
    case Opcode::reshape: return call.reshape(call.stored_input(0), to_shape(call.output_info().shape));
    case Opcode::reverse: return reverse(call);
    case Opcode::slice: return slice(call);
    case Opcode::tile: return tile(call, call.stored_input(0), to_shape(call.shape_input(1)));
    case Opcode::transpose: return call.transpose(call.stored_input(0), call.attributes.perms);
    case Opcode::gather: return gather_batches(call, call.stored_input(0), call.input(1), 1, 1);
    case Opcode::scatter: return scatter(call);
    // Width first, so that the larger second step of an enlargement reads whole rows.
    case Opcode::resize: return resize_axis(call, resize_axis(call, call.input(), 2), 1);
    default: return std::nullopt;
  }
}

}  // namespace

bool lower_movement(Call& call) {
  const std::optional<Value> result = compute(call);
  if (result) call.set_output(*result);
  return result.has_value();
}

}  // namespace kiln::tosa
