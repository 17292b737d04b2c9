#include "ir/element.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace kiln {
namespace {

template <class T>
T read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void write(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

/// A 16-bit IEEE-style format: float16 or bfloat16.
struct HalfFormat {
  int fraction_bits;

  int top_exponent() const { return (1 << (15 - fraction_bits)) - 1; }
  int bias() const { return top_exponent() / 2; }

  double decode(int bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int one = 1 << fraction_bits;
    const int fraction = bits & (one - 1);
    double magnitude = std::ldexp(fraction + (exponent > 0 ? one : 0), std::max(exponent, 1) - bias() - fraction_bits);
    if (exponent == top_exponent()) {
      magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
    }
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }

  uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const int infinity = top_exponent() << fraction_bits;
    if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
    if (std::isinf(value)) return sign | infinity;
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    // The significand's leading one, and any carry out of it, add to the exponent field.
    return sign | std::min(((exponent + bias() - 1) << fraction_bits) + significand, infinity);
  }
};

constexpr HalfFormat kFloat16{10};
constexpr HalfFormat kBFloat16{7};

int64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  const double clamped = std::clamp(std::trunc(value), lowest_of(dtype), highest_of(dtype));
  if (dtype == DType::u64) return clamped >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(clamped));
  return clamped >= 0x1p63 ? std::numeric_limits<int64_t>::max() : static_cast<int64_t>(clamped);
}

}  // namespace

double read_real(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::f16: return kFloat16.decode(read<uint16_t>(element));
    case DType::bf16: return kBFloat16.decode(read<uint16_t>(element));
    case DType::f32: return read<float>(element);
    case DType::f64: return read<double>(element);
    case DType::u64: return static_cast<double>(read<uint64_t>(element));
    default: return static_cast<double>(read_integer(dtype, element));
  }
}

int64_t read_integer(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::boolean: return read<uint8_t>(element) != 0 ? 1 : 0;
    case DType::i8: return read<int8_t>(element);
    case DType::u8: return read<uint8_t>(element);
    case DType::i16: return read<int16_t>(element);
    case DType::u16: return read<uint16_t>(element);
    case DType::i32: return read<int32_t>(element);
    case DType::u32: return read<uint32_t>(element);
    case DType::i64:
    case DType::u64: return read<int64_t>(element);
    default: return saturate(DType::i64, read_real(dtype, element));
  }
}

void write_real(DType dtype, std::byte* element, double value) {
  switch (dtype) {
    case DType::f16: write(element, kFloat16.encode(value)); break;
    case DType::bf16: write(element, kBFloat16.encode(value)); break;
    case DType::f32: write(element, static_cast<float>(value)); break;
    case DType::f64: write(element, value); break;
    case DType::boolean: write(element, value != 0); break;
    default: write_integer(dtype, element, saturate(dtype, value));
  }
}

void write_integer(DType dtype, std::byte* element, int64_t value) {
  if (dtype == DType::f32) {
    write(element, static_cast<float>(value));  // Going through a double would round twice.
  } else if (is_integer(dtype)) {
    std::memcpy(element, &value, size_of(dtype));  // Every host is little-endian.
  } else {
    write_real(dtype, element, static_cast<double>(value));
  }
}

}  // namespace kiln
