#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// Makes one transform of 2 * half points, in place, out of those of its even and its odd points.
inline void join_halves(double* __restrict even_real, double* __restrict even_imaginary, double* __restrict odd_real,
                        double* __restrict odd_imaginary, const double* cosines, const double* sines, int64_t half) {
  for (int64_t k = 0; k < half; ++k) {
    const double turned_real = odd_real[k] * cosines[k] + odd_imaginary[k] * sines[k];
    const double turned_imaginary = odd_imaginary[k] * cosines[k] - odd_real[k] * sines[k];
    odd_real[k] = even_real[k] - turned_real;
    odd_imaginary[k] = even_imaginary[k] - turned_imaginary;
    even_real[k] += turned_real;
    even_imaginary[k] += turned_imaginary;
  }
}

/// Radix 2, in double. Operands: the real and imaginary results, then the real and imaginary inputs, all
/// [tasks, length]; and double [2, length], the cosines and sines of pi * k / half at column half + k.
/// Extents: the length, a power of two. Scratch: 2 * length doubles.
template <class T>
int32_t fft(void* const* operands, const int64_t* extents, void* scratch, int64_t task) {
  const int64_t length = extents[0];
  const auto row = [&](int operand) { return static_cast<T*>(operands[operand]) + task * length; };
  const auto* cosines = static_cast<const double*>(operands[4]);
  const double* sines = cosines + length;
  auto* real = static_cast<double*>(scratch);
  double* imaginary = real + length;

  for (int64_t i = 0, reversed = 0; i < length; ++i) {
    real[reversed] = row(2)[i];
    imaginary[reversed] = row(3)[i];
    // Counts from the top bit down: the bits that change in i + 1 are the ones to flip, mirrored.
    reversed ^= length - (length >> (__builtin_ctzll(i + 1) + 1));
  }
  const auto join_all = [&](int64_t half) __attribute__((always_inline)) {
    for (int64_t even = 0, odd = half; odd < length; even += 2 * half, odd += 2 * half) {
      join_halves(real + even, imaginary + even, real + odd, imaginary + odd, cosines + half, sines + half, half);
    }
  };
  // As constants, the shortest loops unroll. They would otherwise cost more than the work in them.
  join_all(1);
  join_all(2);
  join_all(4);
  for (int64_t half = 8; half < length; half *= 2) join_all(half);
  for (int64_t i = 0; i < length; ++i) {
    row(0)[i] = static_cast<T>(real[i]);
    row(1)[i] = static_cast<T>(imaginary[i]);
  }
  return 0;
}

}  // namespace kiln::runtime
