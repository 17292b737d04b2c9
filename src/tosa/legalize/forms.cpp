// The forms in which a value can be held, and the ways between them.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tosa/legalize/translator.h"

namespace kiln::tosa {
namespace {

Tensor converted(const Tensor& tensor, Element to, int64_t offset) {
  if (tensor.dtype() == storage_of(to) && offset == 0) return tensor;
  if (tensor.dtype() == DType::f64) {
    std::vector<double> values = tensor.reals();
    for (double& value : values) value = std::isinf(value) ? value : std::clamp<double>(value, -FLT_MAX, FLT_MAX);
    return Tensor::of_reals(DType::f32, tensor.extents(), values);
  }
  if (tensor.dtype() == DType::u8 && to == Element::int8) {
    std::vector<std::byte> bytes(tensor.bytes().data(), tensor.bytes().data() + tensor.bytes().size());
    for (std::byte& byte : bytes) byte ^= std::byte{0x80};
    return {DType::i8, tensor.extents(), Bytes(std::move(bytes))};
  }
  Ints values = tensor.integers();
  for (int64_t& value : values) value -= offset;
  return Tensor::of_integers(storage_of(to), tensor.extents(), values);
}

void require_int32(DType dtype, Interval range) {
  if (is_integer(dtype) && !lies_in(range, range_of(DType::i32)))
    unsupported("it needs {} values that may not fit in int32, TOSA's widest; export the model with int32",
                name_of(dtype));
}

}  // namespace

std::pair<Element, int64_t> Translator::native_form(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {Element::boolean, 0};
    case DType::i8: return {Element::int8, 0};
    case DType::u8: return {Element::int8, -INT8_MIN};
    case DType::i16: return {Element::int16, 0};
    case DType::u16: return {Element::int16, -INT16_MIN};
    case DType::f16: return {Element::fp16, 0};
    case DType::bf16: return {Element::bf16, 0};
    default: return {is_float(dtype) ? Element::fp32 : Element::int32, 0};
  }
}

Held Translator::held(Value value) {
  if (graph_.constant(value) == nullptr) return known_[value.id].held;
  return {native(value), native_form(dtype(value)).second};
}

TensorId Translator::native(Value value) {
  Known& known = known_[value.id];
  const auto [stored, offset] = native_form(dtype(value));

  require_int32(dtype(value), ranges_[value.id]);
  if (known.native) return *known.native;
  if (const Tensor* data = graph_.constant(value)) {
    if (data->size() == 0)
      unsupported("TOSA has no empty tensors, such as {}; remove it from the model", kiln::to_string(data->type()));
    return known.native.emplace(constant(stored, converted(*data, stored, offset)));
  }
  if (element(known.held.tensor) == stored && known.held.offset == offset)
    return known.native.emplace(known.held.tensor);
  const TensorId whole = wide(value);
  return known.native.emplace(cast(offset == 0 ? whole : map(Opcode::sub, whole, static_cast<double>(offset)), stored));
}

TensorId Translator::wide(Value value) {
  if (!is_integer(dtype(value))) return native(value);
  require_int32(dtype(value), ranges_[value.id]);
  Known& known = known_[value.id];
  if (known.wide) return *known.wide;
  const Tensor* data = graph_.constant(value);
  return known.wide.emplace(data != nullptr ? constant(Element::int32, converted(*data, Element::int32, 0))
                                            : reshape(widen(known.held), extents(value)));
}

TensorId Translator::widen(Held value) {
  const auto [tensor, offset] = value;
  if (element(tensor) == Element::int48)
    return rescale({tensor, 0, {1 << 14}, {14}, {.scale32 = false}}, Element::int32);
  if (offset == 0) return cast(tensor, Element::int32);
  if (element(tensor) == Element::int8 && -offset >= INT8_MIN && -offset <= INT8_MAX)
    return rescale({tensor, -offset, {1 << 30}, {30}}, Element::int32);
  return map(Opcode::add, cast(tensor, Element::int32), static_cast<double>(offset));
}

Held Translator::movable(Value value) {
  const Held found = held(value);
  return is_narrow(found)
             ? found
             : Held{size_of(dtype(value)) < 4 ? native(value) : wide(value), native_form(dtype(value)).second};
}

void Translator::define(Value value, Held held) { known_[value.id].held = held; }

void Translator::define_computed(const Node& node, TensorId result) {
  const Value value = node.output();
  require_int32(dtype(value), ranges_[value.id]);
  const auto [stored, offset] = native_form(dtype(value));
  if (!may_wrap_ || stored == element(result)) return define(value, {result});
  // Narrowing keeps the low bits, and turning the top one is taking the offset away.
  const TensorId low_bits = cast(result, stored);
  define_native(value, offset == 0 ? low_bits : map(Opcode::bitwise_xor, low_bits, static_cast<double>(-offset)));
}

std::optional<double> Translator::number_of(Value value) const {
  const Tensor* data = graph_.constant(value);
  return data != nullptr && data->size() == 1 ? data->uniform_value() : std::nullopt;
}

const Tensor* Translator::per_channel(Value value) const {
  const Tensor* data = graph_.constant(value);
  return data != nullptr && (data->size() == 1 || (data->size() > 0 && data->size() == data->extents().back()))
             ? data
             : nullptr;
}

}  // namespace kiln::tosa
