#include "target/target.h"

#include <fmt/core.h>

#include <algorithm>
#include "support/text.h"
#include "target/arm_cpus.h"

namespace kiln {
namespace {

constexpr int64_t kKibibyte = 1024;

VectorUnit widest_unit(const Target& target) {
  if (target.arch != Arch::x86_64) return target.arch == Arch::aarch64 ? kNeon : kNeon32;
  if (target.has("avx512f")) return kAvx512;
  if (target.has("avx2") && target.has("fma")) return kAvx2;
  return target.has("avx") ? kAvx : kSse;
}

Caches typical_caches(const Target& target) {
  if (target.has("amx-tile")) return {48 * kKibibyte, 2048 * kKibibyte};
  if (target.has("avx512f")) return {32 * kKibibyte, 1024 * kKibibyte};
  if (target.arch == Arch::aarch64 || target.cpu.starts_with("znver")) return {32 * kKibibyte, 512 * kKibibyte};
  return {32 * kKibibyte, 256 * kKibibyte};
}

}  // namespace

bool Target::has(std::string_view feature) const { return std::ranges::count(features, feature, &Feature::name) > 0; }

Target make_target(Arch arch, std::string name, std::string cpu, const std::function<bool(std::string_view)>& cpu_has) {
  Target target{arch, std::move(name), std::move(cpu), {}, kSse, {}};
  // The kernels need the four parts of AVX-512 that came together in x86-64-v4.
  const bool whole_avx512 = arch == Arch::x86_64 && cpu_has("avx512dq") && cpu_has("avx512bw") && cpu_has("avx512vl");
  const bool whole_amx = whole_avx512 && cpu_has("avx512vnni") && cpu_has("avx512bf16") && cpu_has("amx-tile") &&
                         cpu_has("amx-int8") && cpu_has("amx-bf16");
  for (const Feature& feature : usable_features(arch)) {
    const bool is_whole =
        feature.name.starts_with("amx") ? whole_amx : whole_avx512 || !feature.name.starts_with("avx512");
    if (cpu_has(feature.name) && is_whole) target.features.push_back(feature);
  }
  target.vectors = widest_unit(target);
  target.vectors.bfloat16_dot = target.has("avx512bf16");
  target.vectors.matrix_unit = whole_amx;
  if (target.has("dotprod")) target.vectors.byte_dot = ByteDot::signed_by_signed;
  if (target.has(target.has("avx512f") ? "avx512vnni" : "avxvnni"))
    target.vectors.byte_dot = ByteDot::unsigned_by_signed;
  target.vectors.byte_matrix = target.has("i8mm") && target.has("dotprod");
  target.vectors.half_floats = target.has("fullfp16");
  const ArmCpu* known = find_arm_cpu(target.cpu);
  target.caches = known != nullptr ? known->caches : typical_caches(target);
  if (known != nullptr) target.core = known->core;
  return target;
}

std::string to_string(const Target& target) {
  const std::string features = join(target.features, ",", [](const Feature& feature) { return feature.name; });
  return fmt::format("{} {} {} [{}]", name_of(target.arch), target.cpu, target.vectors.name, features);
}

}  // namespace kiln
