#pragma once

#include "program.h"
#include "system.h"

namespace kiln::runtime {

#ifdef __x86_64__

struct CpuidWords {
  uint32_t word[4];
};

inline CpuidWords cpuid(uint32_t leaf, uint32_t subleaf) {
  CpuidWords out{};
  __asm__("cpuid"
          : "=a"(out.word[0]), "=b"(out.word[1]), "=c"(out.word[2]), "=d"(out.word[3])
          : "a"(leaf), "c"(subleaf));
  return out;
}

/// Which registers the operating system saves across a task switch.
inline uint32_t saved_state() {
  constexpr uint32_t kUsesXsave = 1U << 27U;
  if ((cpuid(1, 0).word[2] & kUsesXsave) == 0) return 0;
  uint32_t low = 0;
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

/// Linux lets a process use AMX's registers only once it has asked.
inline bool may_use(uint32_t state) {
  constexpr long kArchitectureControl = 158;
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return (state >> kTileData & 1U) == 0 || syscall(kArchitectureControl, kRequestPermission, kTileData) == 0;
}

/// The index of the first feature that this CPU lacks, or -1.
inline int32_t first_missing(const RequiredFeature* features, int32_t count) {
  // A virtual machine takes microseconds over each CPUID, so neighbours in the list share an answer.
  const uint32_t highest_leaf = cpuid(0, 0).word[0];
  const uint32_t saved = saved_state();
  CpuidWords words{};
  for (int32_t i = 0; i < count; ++i) {
    const RequiredFeature& feature = features[i];
    if (feature.leaf > highest_leaf || (saved & feature.saved_state) != feature.saved_state) return i;
    if (i == 0 || feature.leaf != features[i - 1].leaf || feature.subleaf != features[i - 1].subleaf) {
      words = cpuid(feature.leaf, feature.subleaf);
    }
    if ((words.word[feature.word] >> feature.bit & 1U) == 0 || !may_use(feature.saved_state)) return i;
  }
  return -1;
}

inline uint32_t core_id() { return 0; }

using FloatMode = uint32_t;

inline FloatMode float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(mode); }

/// Round to nearest, no traps, and denormal inputs and results flushed to zero.
constexpr FloatMode kKernelFloatMode = 0x9fc0;

#else

inline int32_t first_missing(const RequiredFeature* features, int32_t count) {
  for (int32_t i = 0; i < count; ++i) {
    if ((getauxval(features[i].leaf) >> features[i].bit & 1U) == 0) return i;
  }
  return -1;
}

#ifdef __arm__
inline uint32_t core_id() { return 0; }

using FloatMode = uint32_t;

inline FloatMode float_mode() { return __builtin_arm_get_fpscr(); }
inline void set_float_mode(FloatMode mode) { __builtin_arm_set_fpscr(mode); }
#else
/// The implementer and part of the core that this thread is on, if Linux lets programs ask.
inline uint32_t core_id() {
  constexpr unsigned long kCapabilities = 16;
  constexpr unsigned long kEmulatesIdRegisters = 1U << 11U;
  constexpr uint32_t kImplementerAndPart = 0xff00fff0;
  return (getauxval(kCapabilities) & kEmulatesIdRegisters) != 0 ? __builtin_arm_rsr64("midr_el1") & kImplementerAndPart
                                                                : 0;
}

using FloatMode = uint64_t;

inline FloatMode float_mode() { return __builtin_arm_rsr64("fpcr"); }
inline void set_float_mode(FloatMode mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

constexpr FloatMode kKernelFloatMode = FloatMode{1} << 24U;

#endif

/// Sets the mode that kernels need, and gives the thread's own mode back at the end of the scope.
class KernelFloatScope {
 public:
  KernelFloatScope() { set_float_mode(kKernelFloatMode); }
  KernelFloatScope(const KernelFloatScope&) = delete;
  KernelFloatScope& operator=(const KernelFloatScope&) = delete;
  ~KernelFloatScope() { set_float_mode(callers_); }

 private:
  FloatMode callers_ = float_mode();
};

}  // namespace kiln::runtime
