#include "target/peak.h"

#include <algorithm>

#include "support/stopwatch.h"

namespace kiln {
namespace {

constexpr int kIterations = 100'000;

/// Runs independent chains of multiply-adds, enough to fill the pipelines, and returns the operation count.
template <int Lanes, int Chains>
[[gnu::always_inline]] inline double multiply_add_chains() {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[Chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int i = 0; i < kIterations; ++i) {
#pragma clang fp contract(fast)
#pragma clang loop unroll(full)
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < Lanes; ++lane) opaque = sum[lane];
  }
  return 2.0 * Lanes * Chains * kIterations;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double run_avx512() { return multiply_add_chains<16, 24>(); }
[[gnu::target("avx2,fma")]] double run_avx2() { return multiply_add_chains<8, 14>(); }

double run_widest() {
  if (__builtin_cpu_supports("avx512f")) return run_avx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return run_avx2();
  return multiply_add_chains<4, 14>();
}
#else
double run_widest() { return multiply_add_chains<4, 24>(); }
#endif

}  // namespace

double measure_peak_flops() {
  double best = 0;
  for (const Stopwatch total; total.seconds() < 0.05;) {
    const Stopwatch round;
    const double operations = run_widest();
    best = std::max(best, operations / round.seconds());
  }
  return best;
}

}  // namespace kiln
