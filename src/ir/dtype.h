#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

/// Element types. The numbers are those of `kiln_dtype` in kiln_runtime.h.
enum class DType : uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };

/// The type's name in NumPy.
std::string_view name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

int64_t size_of(DType dtype);
constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_float(dtype); }

constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::i8 || dtype == DType::i16 || dtype == DType::i32 || dtype == DType::i64;
}

/// The ends of the type's range; infinite for floats, and rounded to a double for 64-bit integers.
double lowest_of(DType dtype);
double highest_of(DType dtype);

}  // namespace kiln
