#include "import/tosa/integers.h"

#include <algorithm>

#include "import/common/constants.h"

namespace kiln::tosa {
namespace {

Value clamp_and_offset(Builder& b, Value centred, double low, double high, double offset, DType dtype) {
  return b.cast(b.apply(Op::add, b.clamp(centred, low - offset, high - offset), offset), dtype);
}

}  // namespace

Value zero_point(Call& call, size_t index, DType dtype, bool is_unsigned) {
  const Value stored = call.stored_input(index);
  const DType read_as = is_unsigned ? unsigned_of(call.dtype(stored)) : call.dtype(stored);
  if (const std::optional<Ints> known = call.known_integers(index)) {
    return call.scalar(dtype, Tensor::of_integers(read_as, {}, *known).real(0));
  }
  return call.cast(call.cast(call.reshape(stored, {}), read_as), dtype);
}

Value centred(Builder& b, Value x, Value zero_point) {
  x = b.cast(x, b.dtype(zero_point));
  const Tensor* known = b.graph().constant(zero_point);
  if (known == nullptr) return b.apply(Op::sub, {x, zero_point});
  return known->integer(0) == 0 ? x : b.apply(Op::add, x, -known->real(0));
}

Value saturated(Builder& b, Value centred, Value zero_point, DType dtype) {
  if (size_of(dtype) >= 4) return b.cast(centred, dtype);  // Such a type has no zero point.
  if (const Tensor* known = b.graph().constant(zero_point)) {
    return clamp_and_offset(b, centred, lowest_of(dtype), highest_of(dtype), known->real(0), dtype);
  }
  return b.cast(b.clamp(b.apply(Op::add, {centred, zero_point}), lowest_of(dtype), highest_of(dtype)), dtype);
}

std::optional<Value> narrowed_saturation(Builder& b, Value x, double low, double high) {
  const Node* cast = b.graph().producer(x, Op::cast);
  const Node* add = cast != nullptr ? b.graph().producer(cast->inputs[0], Op::add) : nullptr;
  if (add == nullptr || b.dtype(add->output()) != DType::i32) return std::nullopt;
  const Node* clamp = b.graph().producer(add->inputs[0], Op::clamp);
  const std::optional<Tensor> constant = evaluate_constant(b.graph(), add->inputs[1]);
  if (clamp == nullptr || !constant || constant->size() != 1) return std::nullopt;

  const double offset = constant->real(0);
  const double least = clamp->attrs<ClampAttrs>().low + offset;
  const double most = clamp->attrs<ClampAttrs>().high + offset;
  if (least < lowest_of(b.dtype(x)) || most > highest_of(b.dtype(x))) return std::nullopt;
  b.set_provenance(merged(b.provenance(), cast->provenance));
  return clamp_and_offset(b, clamp->inputs[0], std::clamp(least, low, high), std::clamp(most, low, high), offset,
                          b.dtype(x));
}

Value rounding_shift(Builder& b, Value x, Value shift) {
  // A shift of 0 has no half to add.
  const Value half = b.apply(Op::shift_left, {b.apply(Op::min, shift, 1), b.apply(Op::sub, shift, 1)});
  return b.apply(Op::shift_right, {b.apply(Op::add, {x, half}), shift});
}

}  // namespace kiln::tosa
