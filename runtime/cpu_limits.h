// How many CPUs the calling thread's affinity and its container's quota leave it.
#pragma once

#include "system.h"

namespace kiln::runtime {

#ifdef __x86_64__
constexpr long kReadCall = 0;
constexpr long kCloseCall = 3;
constexpr long kAffinityCall = 204;
constexpr long kOpenAtCall = 257;
#elif defined(__arm__)
constexpr long kReadCall = 3;
constexpr long kCloseCall = 6;
constexpr long kAffinityCall = 242;
constexpr long kOpenAtCall = 322;
#else
constexpr long kOpenAtCall = 56;
constexpr long kCloseCall = 57;
constexpr long kReadCall = 63;
constexpr long kAffinityCall = 123;
#endif

/// The number that is the file's word at `position`, or 0 if there is no such number.
inline int64_t read_number(const char* path, int position = 0) {
  constexpr long kCurrentFolder = -100;
  constexpr long kCloseOnExec = 0x80000;
  const long file = syscall(kOpenAtCall, kCurrentFolder, path, kCloseOnExec);
  if (file < 0) return 0;
  char text[32] = {};
  syscall(kReadCall, file, text, sizeof text - 1);
  syscall(kCloseCall, file);
  const char* next = text;
  for (; position > 0 && *next != '\0'; ++next) position -= *next == ' ' ? 1 : 0;
  int64_t number = 0;
  for (; *next >= '0' && *next <= '9'; ++next) number = 10 * number + (*next - '0');
  return number;
}

inline int32_t usable_cpus(int32_t wanted) {
  int64_t cpus = wanted;
  const auto limit = [&](int64_t most) { cpus = most > 0 && most < cpus ? most : cpus; };
  uint64_t allowed[64] = {};
  syscall(kAffinityCall, long{0}, sizeof allowed, allowed);
  int64_t count = 0;
  for (const uint64_t word : allowed) count += __builtin_popcountll(word);
  limit(count);

  const auto limit_to_quota = [&](int64_t quota, int64_t period) {
    limit(period > 0 ? (quota + period - 1) / period : 0);
  };
  limit_to_quota(read_number("/sys/fs/cgroup/cpu.max"), read_number("/sys/fs/cgroup/cpu.max", 1));
  limit_to_quota(read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
                 read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  return static_cast<int32_t>(cpus);
}

}  // namespace kiln::runtime
