#include "target/peak.h"

#include <algorithm>

#include "runtime/peak.h"
#include "support/stopwatch.h"

namespace kiln {
namespace {

int widest_vector_bytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 32;
#endif
  return 16;
}

}  // namespace

double measure_peak_flops() {
  double best = 0;
  for (const Stopwatch total; total.seconds() < 0.05;) {
    const Stopwatch round;
    const double operations = runtime::multiply_in_registers(widest_vector_bytes());
    best = std::max(best, operations / round.seconds());
  }
  return best;
}

}  // namespace kiln
