// All that the runtime asks of the C library and the kernel. It is declared here because the runtime is built
// for every target without that target's headers. runtime/stubs/ lists the same names for the linker.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kiln_runtime.h"

extern "C" {
int posix_memalign(void** block, size_t alignment, size_t size);
void free(void* block);
int madvise(void* address, size_t size, int advice);
char* getenv(const char* name);
int getpid();
int sched_yield();
long syscall(long number, ...);
unsigned long getauxval(unsigned long key);
int pthread_create(uintptr_t* thread, const void* attributes, void* (*start)(void*), void* argument);
int pthread_join(uintptr_t thread, void** result);
void* dlopen(const char* name, int flags);
void* dlsym(void* library, const char* name);
char* dlerror();
}

namespace kiln::runtime {

constexpr size_t kCacheLine = 64;
constexpr int kAdviseHugePages = 14;
constexpr int kBindNow = 2;

#ifdef __x86_64__
constexpr long kFutexCall = 202;
inline void relax() { __builtin_ia32_pause(); }
#elif defined(__arm__)
constexpr long kFutexCall = 240;
inline void relax() { __asm__ volatile("isb"); }
#else
constexpr long kFutexCall = 98;
inline void relax() { __asm__ volatile("isb"); }
#endif

inline void sleep_while_equal(uint32_t* word, uint32_t value) {
  constexpr long kWaitPrivate = 128;
  syscall(kFutexCall, word, kWaitPrivate, static_cast<long>(value), nullptr);
}

inline void wake_all(uint32_t* word) {
  constexpr long kWakePrivate = 129;
  syscall(kFutexCall, word, kWakePrivate, long{INT32_MAX});
}

inline int32_t element_size(const kiln_port& port) {
  constexpr int8_t kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes[port.dtype];
}

/// Zeroed and aligned to a cache line, or null.
template <class T>
T* allocate_zeroed(size_t count) {
  void* block = nullptr;
  if (posix_memalign(&block, kCacheLine, count * sizeof(T)) != 0) return nullptr;
  return static_cast<T*>(__builtin_memset(block, 0, count * sizeof(T)));
}

}  // namespace kiln::runtime
