// Finds the shim through which a library reaches an offload back end.
#pragma once

#include "program.h"
#include "system.h"

namespace kiln::runtime {

inline bool contains(const char* text, const char* part) {
  for (; text != nullptr && *text != '\0'; ++text) {
    size_t length = 0;
    while (part[length] != '\0' && text[length] == part[length]) ++length;
    if (part[length] == '\0') return true;
  }
  return false;
}

/// The shim stays loaded, since the back end may keep threads.
inline kiln_status open_backend(const Backend& backend, BackendFunctions& functions) {
  void* shim = dlopen(backend.shim, kBindNow);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc and musl keep this text for each thread.
  if (shim == nullptr) return contains(dlerror(), backend.dependency) ? backend.no_dependency : backend.no_shim;
  functions = {reinterpret_cast<decltype(functions.create)>(dlsym(shim, "kiln_backend_create")),
               reinterpret_cast<decltype(functions.run)>(dlsym(shim, "kiln_backend_run")),
               reinterpret_cast<decltype(functions.destroy)>(dlsym(shim, "kiln_backend_destroy"))};
  const bool is_whole = functions.create != nullptr && functions.run != nullptr && functions.destroy != nullptr;
  return is_whole ? KILN_OK : backend.no_shim;
}

}  // namespace kiln::runtime
