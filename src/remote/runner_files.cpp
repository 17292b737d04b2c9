#include "remote/runner_files.h"

#include <dlfcn.h>

#include "codegen/embedded.h"
#include "load/library_file.h"
#include "offload/backends.h"

namespace kiln {

std::string_view runner_for(Arch arch) { return codegen::embedded_file(fmt::format("{}-runner", name_of(arch))); }

std::array<std::string_view, 2> loaders_of(Arch arch) {
  if (arch == Arch::x86_64) return {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"};
  if (arch == Arch::aarch64) return {"/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"};
  return {"/lib/ld-linux-armhf.so.3", "/lib/ld-musl-armhf.so.1"};
}

std::string_view runner_flag(const LibraryFacts& library) {
  if (uses_device(library.descriptor().summary)) return "device";
  return has_variants(library.descriptor().summary) ? "variants" : "";
}

std::optional<Path> bundled_shim(const LibraryFacts& library) {
  const Json partitions = library.summary().value("partitions", Json::object());
  Dl_info self{};
  if (partitions.value("count", 0) == 0 || dladdr(reinterpret_cast<void*>(&bundled_shim), &self) == 0)
    return std::nullopt;
  const std::string_view file = find_backend(partitions.value("backend", "")).link().shim;
  if (file.empty()) return std::nullopt;
  const Path shim = std::filesystem::absolute(self.dli_fname).parent_path() / name_of(library.arch()) / file;
  std::error_code absent;
  return std::filesystem::exists(shim, absent) ? std::optional(shim) : std::nullopt;
}

}  // namespace kiln
