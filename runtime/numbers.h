// The arithmetic that routines need and have no library for.
#pragma once

#include <stdint.h>

namespace kiln::runtime {

template <class T>
constexpr bool kIsInteger = static_cast<T>(0.5) == 0;

template <class T>
T wrapping_add(T a, T b) {
  if constexpr (kIsInteger<T>) return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return a + b;
}

template <class T>
T wrapping_mul(T a, T b) {
  if constexpr (kIsInteger<T>) return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a * b;
}

template <class T>
bool is_nan(T value) {
  if constexpr (kIsInteger<T>) {
    return false;
  } else {
    return __builtin_isnan(value);
  }
}

template <class T>
T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T larger(T a, T b) {
  return a < b ? b : a;
}

/// e^x for x <= 0: a short series at x / 1024, squared ten times. In double, that loses nothing that a float holds.
inline float decaying_exp(float x) {
  constexpr float kUnderflow = -104;
  if (x < kUnderflow) return 0;
  const double reduced = static_cast<double>(x) / 1024;
  double power = 1;
  for (int term = 10; term > 0; --term) power = 1 + power * reduced / term;
  for (int squaring = 0; squaring < 10; ++squaring) power *= power;
  return static_cast<float>(power);
}

}  // namespace kiln::runtime
