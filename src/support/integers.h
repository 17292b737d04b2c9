#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/error.h"

namespace kiln {

using Ints = std::vector<int64_t>;

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits ({} + {})", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "a size overflows 64 bits ({} x {})", a, b);
  return result;
}

inline int64_t product(std::span<const int64_t> factors) {
  int64_t result = 1;
  for (const int64_t factor : factors) result = checked_mul(result, factor);
  return result;
}

constexpr int64_t floor_div(int64_t a, int64_t b) {
  const int64_t quotient = a / b;
  return a % b != 0 && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

constexpr int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// 0, 1, ..., count - 1.
inline Ints iota(int64_t count) {
  Ints values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i;
  return values;
}

/// The strides, in elements, of a row-major array.
inline Ints dense_strides(std::span<const int64_t> extents) {
  Ints strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = checked_mul(strides[axis - 1], extents[axis - 1]);
  }
  return strides;
}

inline int64_t dot(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Calls `visit(index)` for every index of an array with these extents, in row-major order.
template <class Visit>
void for_each_index(std::span<const int64_t> extents, const Visit& visit) {
  Ints index(extents.size(), 0);
  for (int64_t remaining = product(extents); remaining > 0; --remaining) {
    visit(std::as_const(index));
    for (size_t axis = extents.size(); axis > 0 && ++index[axis - 1] == extents[axis - 1]; --axis) {
      index[axis - 1] = 0;
    }
  }
}

}  // namespace kiln
