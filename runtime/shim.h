// Finds the shim through which a library reaches an offload back end.
#pragma once

#include "program.h"
#include "system.h"

namespace kiln::runtime {

/// Indices into `Backend::failures`.
enum class ShimFailure : uint8_t { no_shim, no_dependency, refused };

inline kiln_status status_of(const Backend& backend, ShimFailure failure) {
  return backend.failures[static_cast<int>(failure)];
}

inline bool contains(const char* text, const char* part) {
  for (; text != nullptr && *text != '\0'; ++text) {
    size_t length = 0;
    while (part[length] != '\0' && text[length] == part[length]) ++length;
    if (part[length] == '\0') return true;
  }
  return false;
}

inline kiln_status create_through_shim(const Backend& backend, void* function, const void* description, int64_t size,
                                       int32_t threads, void** partition) {
  using Create = int (*)(const void* description, int64_t size, int32_t threads, void** partition);
  const bool is_made = reinterpret_cast<Create>(function)(description, size, threads, partition) == 0;
  return is_made ? KILN_OK : status_of(backend, ShimFailure::refused);
}

/// The shim stays loaded, since the back end may keep threads.
inline kiln_status open_shim(const Backend& backend, BackendFunctions& functions) {
  void* shim = dlopen(backend.shim, kBindNow);
  if (shim == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc and musl keep this text for each thread.
    const bool blames_dependency = contains(dlerror(), backend.dependency);
    return status_of(backend, blames_dependency ? ShimFailure::no_dependency : ShimFailure::no_shim);
  }
  functions.context = dlsym(shim, "kiln_backend_create");
  functions.create = create_through_shim;
  functions.run = reinterpret_cast<decltype(functions.run)>(dlsym(shim, "kiln_backend_run"));
  functions.destroy = reinterpret_cast<decltype(functions.destroy)>(dlsym(shim, "kiln_backend_destroy"));
  const bool is_whole = functions.context != nullptr && functions.run != nullptr && functions.destroy != nullptr;
  return is_whole ? KILN_OK : status_of(backend, ShimFailure::no_shim);
}

}  // namespace kiln::runtime
