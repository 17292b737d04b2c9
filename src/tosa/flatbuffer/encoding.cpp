#include "tosa/flatbuffer/encoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kiln::tosa {
namespace {

constexpr int64_t kInt48Bytes = 6;
constexpr int64_t kAlignment = 8;

bool is_fp8(Element element) { return element == Element::fp8e4m3 || element == Element::fp8e5m2; }

double fp8_value(Element element, int64_t bits) {
  const int fraction_bits = element == Element::fp8e4m3 ? 3 : 2;
  const int bias = element == Element::fp8e4m3 ? 7 : 15;
  const int magnitude = static_cast<int>(bits & 0x7f);
  const int exponent = magnitude >> fraction_bits;
  const int fraction = magnitude & ((1 << fraction_bits) - 1);
  double value =
      std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0), std::max(exponent, 1) - bias - fraction_bits);
  if (element == Element::fp8e5m2 && exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  if (magnitude == 0x7f) value = NAN;
  return (bits & 0x80) != 0 ? -value : value;
}

}  // namespace

std::vector<Slot> slots_of(Opcode opcode) {
  using enum Slot;
  switch (opcode) {
    case Opcode::argmax:
    case Opcode::reduce_max:
    case Opcode::reduce_min: return {axis, nan_mode};
    case Opcode::avg_pool2d: return {kernel, stride, pad, acc_type};
    case Opcode::conv2d:
    case Opcode::conv3d:
    case Opcode::depthwise_conv2d: return {pad, stride, dilation, local_bound, acc_type};
    case Opcode::fft2d: return {inverse, local_bound};
    case Opcode::max_pool2d: return {kernel, stride, pad, nan_mode};
    case Opcode::rfft2d: return {local_bound};
    case Opcode::transpose_conv2d: return {pad, stride, local_bound, acc_type};
    case Opcode::clamp: return {min_val, max_val, nan_mode};
    case Opcode::arithmetic_right_shift: return {round};
    case Opcode::maximum:
    case Opcode::minimum: return {nan_mode};
    case Opcode::reduce_all:
    case Opcode::reduce_any:
    case Opcode::reduce_product:
    case Opcode::reduce_sum:
    case Opcode::concat:
    case Opcode::reverse: return {axis};
    case Opcode::transpose: return {perms};
    case Opcode::resize: return {mode};
    case Opcode::rescale: return {scale32, rounding_mode, per_channel, input_unsigned, output_unsigned};
    case Opcode::custom: return {name, domain, implementation};
    case Opcode::cond_if:
    case Opcode::while_loop: return {first_region, second_region};
    default: return {};
  }
}

Ints Attributes::* list_in(Slot slot) {
  switch (slot) {
    case Slot::kernel: return &Attributes::kernel;
    case Slot::stride: return &Attributes::stride;
    case Slot::dilation: return &Attributes::dilation;
    case Slot::pad: return &Attributes::pad;
    case Slot::perms: return &Attributes::perms;
    default: return nullptr;
  }
}

bool Attributes::* flag_in(Slot slot) {
  switch (slot) {
    case Slot::local_bound: return &Attributes::local_bound;
    case Slot::inverse: return &Attributes::inverse;
    case Slot::round: return &Attributes::round;
    case Slot::scale32: return &Attributes::scale32;
    case Slot::per_channel: return &Attributes::per_channel;
    case Slot::input_unsigned: return &Attributes::input_unsigned;
    case Slot::output_unsigned: return &Attributes::output_unsigned;
    default: return nullptr;
  }
}

int64_t packed_size(Element element, int64_t count) {
  if (element == Element::int4) return ceil_div(count, 2);
  return checked_mul(count, element == Element::int48 ? kInt48Bytes : size_of(storage_of(element)));
}

Bytes pack(Element element, const Tensor& values) {
  if (element != Element::int4 && element != Element::int48) return values.bytes();
  const int64_t count = values.size();
  std::vector<std::byte> bytes(packed_size(element, count));
  for (int64_t i = 0; i < count; ++i) {
    if (element == Element::int4) {
      bytes[i / 2] |= static_cast<std::byte>((values.integer(i) & 0xf) << (i % 2 * 4));
    } else {
      std::memcpy(&bytes[i * kInt48Bytes], values.element(i), kInt48Bytes);
    }
  }
  return Bytes(std::move(bytes));
}

Tensor unpack(Element element, const Ints& extents, const Bytes& bytes) {
  const int64_t count = product(extents);
  const auto size = static_cast<size_t>(packed_size(element, count));
  require(bytes.size() >= size && bytes.size() - size <= kAlignment, "it has {} bytes of data, but needs {}",
          bytes.size(), size);
  if (element != Element::int4 && element != Element::int48 && element != Element::boolean) {
    return {storage_of(element), extents, bytes.slice(0, size)};
  }
  TensorBuffer values(storage_of(element), extents);
  for (int64_t i = 0; i < count; ++i) {
    int64_t value = 0;
    if (element == Element::boolean) {
      value = bytes.data()[i] != std::byte{0} ? 1 : 0;
    } else if (element == Element::int4) {
      value = ((std::to_integer<int64_t>(bytes.data()[i / 2] >> (i % 2 * 4)) & 0xf) ^ 8) - 8;
    } else {
      constexpr int64_t kSign = int64_t{1} << 47;
      std::memcpy(&value, bytes.data() + i * kInt48Bytes, kInt48Bytes);
      value = (value ^ kSign) - kSign;
    }
    values.set_integer(i, value);
  }
  return std::move(values).finish();
}

Bytes pack_number(Element element, double value) {
  if (is_fp8(element)) {
    int64_t bits = 0;
    while (bits < UINT8_MAX && fp8_value(element, bits) != value) ++bits;
    value = static_cast<double>(bits);
  }
  const Bytes number = pack(element, Tensor::filled(storage_of(element), {}, value));
  std::vector<std::byte> bytes(kAlignment);
  std::copy_n(number.data(), number.size(), bytes.begin());
  return Bytes(std::move(bytes));
}

double unpack_number(Element element, const Bytes& bytes) {
  const Tensor number = unpack(element, {}, bytes);
  return is_fp8(element) ? fp8_value(element, number.integer(0)) : number.real(0);
}

}  // namespace kiln::tosa
