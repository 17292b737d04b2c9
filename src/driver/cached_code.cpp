#include "driver/cached_code.h"

#include <mutex>

#include "codegen/compile_kernel.h"
#include "codegen/digests.h"
#include "driver/cache_keys.h"
#include "support/parallel.h"

namespace kiln {
namespace {

/// Two fields go ahead of the library's own: the model's file name and the number of side files. Two for each of
/// those follow.
constexpr size_t kLeadingFields = 2;

bool has_digest(const Path& path, std::string_view digest) {
  try {
    return std::filesystem::is_regular_file(path) && codegen::content_digest(read_file(path).text()) == digest;
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

void gather_kernels(std::span<const Plan> plans, const CompileOptions& options, KnownKernels& known,
                    Library::Parts& parts) {
  std::vector<std::pair<const ScheduledKernel*, const Target*>> kernels;
  for (const Plan& plan : plans) {
    for (const ScheduledKernel& kernel : plan.kernels) kernels.emplace_back(&kernel, &plan.target);
  }
  const std::optional<Cache> cache =
      options.use_cache && build_is_known() ? std::optional(Cache::from_environment()) : std::nullopt;
  std::vector<std::string> keys(kernels.size());
  std::vector<std::string>& objects = parts.code.kernel_objects;
  objects.resize(kernels.size());
  std::mutex counting;
  size_t ready = 0;
  parallel_for(kernels.size(), [&](size_t i) {
    const auto [kernel, target] = kernels[i];
    const std::string& key = keys[i] = kernel_key(*kernel, *target);
    bool is_new = false;
    if (known.contains(key)) {
      objects[i] = known.at(key);
    } else if (const auto stored = cache ? cache->find(Cache::Shelf::kernels, key) : std::nullopt) {
      objects[i] = stored->at(0).text();
    } else {
      is_new = true;
      objects[i] = codegen::compile_kernel(*kernel, *target);
      if (cache) cache->store(Cache::Shelf::kernels, key, {Bytes::copy_of(objects[i])});
    }
    const std::scoped_lock lock(counting);
    parts.origin.kernels_generated += is_new ? 1 : 0;
    if (options.on_progress) options.on_progress(++ready, kernels.size());
  });
  for (size_t i = 0; i < keys.size(); ++i) known.try_emplace(keys[i], objects[i]);
}

std::optional<Library::Parts> find_library(const Cache& cache, const std::string& key, const ModelFile& model) {
  const std::optional<std::vector<Bytes>> fields = cache.find(Cache::Shelf::libraries, key);
  if (!fields) return std::nullopt;
  const size_t side_files = std::stoul(std::string(fields->at(1).text()));
  // A checkpoint's name follows from its graph's.
  if (side_files > 0 && fields->at(0).text() != model.path.filename().native()) return std::nullopt;
  const size_t end = kLeadingFields + 2 * side_files;
  for (size_t at = kLeadingFields; at < end; at += 2) {
    if (!has_digest(model.path.parent_path() / fields->at(at).text(), fields->at(at + 1).text())) return std::nullopt;
  }
  Library::Parts parts = Library::Parts::from_fields(std::span(*fields).subspan(end));
  parts.origin = {.cached = true};
  return parts;
}

SideFileDigests digest_side_files(const ModelFile& model, std::span<const SideFile> files) {
  SideFileDigests digests;
  for (const auto& [path, content] : files) {
    const Path folder = model.path.parent_path();
    digests[folder.empty() ? path : path.lexically_relative(folder)] = codegen::content_digest(content.text());
  }
  return digests;
}

void store_library(const Cache& cache, const std::string& key, const ModelFile& model,
                   const SideFileDigests& side_files, const Library::Parts& parts) {
  std::vector<Bytes> fields = {Bytes::copy_of(model.path.filename().native()),
                               Bytes::copy_of(std::to_string(side_files.size()))};
  for (const auto& [path, digest] : side_files)
    fields.insert(fields.end(), {Bytes::copy_of(path), Bytes::copy_of(digest)});
  std::ranges::move(parts.to_fields(), std::back_inserter(fields));
  cache.store(Cache::Shelf::libraries, key, std::move(fields));
}

}  // namespace kiln
