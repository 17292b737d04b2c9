// The loop that finds a core's peak rate. The compiler and the runner for boards both time it.
#pragma once

namespace kiln::runtime {

/// Runs independent chains of multiply-adds, enough to fill the pipelines, and returns the operation count.
template <int Lanes, int Chains>
[[gnu::always_inline]] inline double multiply_add_chains() {
  constexpr int kIterations = 100'000;
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  volatile float opaque = 1e-9F;
  const Vector factor = Vector{} + opaque;
  Vector sums[Chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int i = 0; i < kIterations; ++i) {
#pragma clang fp contract(fast)
#pragma clang loop unroll(full)
    for (Vector& sum : sums) sum = sum * factor + sum;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < Lanes; ++lane) opaque = sum[lane];
  }
  return 2.0 * Lanes * Chains * kIterations;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] inline double multiply_with_avx512() { return multiply_add_chains<16, 24>(); }
[[gnu::target("avx2,fma")]] inline double multiply_with_avx2() { return multiply_add_chains<8, 14>(); }

inline double multiply_in_registers(int vector_bytes) {
  if (vector_bytes == 64) return multiply_with_avx512();
  return vector_bytes == 32 ? multiply_with_avx2() : multiply_add_chains<4, 14>();
}
#elif defined(__arm__)
[[gnu::target("neon")]] inline double multiply_in_registers(int /*vector_bytes*/) {
  return multiply_add_chains<4, 14>();
}
#else
inline double multiply_in_registers(int /*vector_bytes*/) { return multiply_add_chains<4, 24>(); }
#endif

}  // namespace kiln::runtime
