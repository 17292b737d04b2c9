#include "driver/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "support/error.h"
#include "support/fields.h"
#include "support/hash.h"
#include "support/integers.h"
#include "support/locked_file.h"
#include "support/text.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLayout = "v1";
constexpr int64_t kUsualLimit = 2'000'000'000;
constexpr int64_t kDiskBlock = 4096;
constexpr size_t kKeyDigits = 64;
constexpr double kSecondsToWaitForLock = 5;
/// A file that has been half-written for this long belongs to a process that died.
constexpr time_t kSecondsUntilAbandoned = 600;

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

Path configured_folder() {
  if (const Path own = environment("KILN_CACHE_DIR"); !own.empty()) return own;
  if (const Path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "tensorkiln";
  const Path home = environment("HOME");
  return home.is_absolute() ? home / ".cache" / "tensorkiln" : Path();
}

int64_t configured_limit() {
  const std::string text = environment("KILN_CACHE_SIZE");
  if (text.empty()) return kUsualLimit;
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  const bool has_number = end != text.c_str();
  std::string unit = to_upper(end);
  std::erase(unit, ' ');
  if (unit.ends_with('B')) unit.pop_back();
  const size_t power = std::string_view("KMGT").find(unit);
  for (size_t step = 0; unit.size() == 1 && power != std::string_view::npos && step <= power; ++step) bytes *= 1000;
  require(has_number && bytes >= 0 && bytes < 1e18 && unit.size() <= 1 && power != std::string_view::npos,
          "KILN_CACHE_SIZE is {}; give a size such as 500M or 2G, or 0 for no cache", quote(text));
  return static_cast<int64_t>(bytes);
}

/// It covers the key, so that an entry under another's name counts as damaged.
std::string checksum(const std::string& key, std::span<const Bytes> fields) {
  return fingerprint(key + join(fields, "", [](const Bytes& field) { return fingerprint(field.text()); }));
}

struct StoredFile {
  Path path;
  int64_t bytes;
  timespec used;
  bool is_whole;
};

/// Files may vanish meanwhile, and those that are not ours are passed over.
std::vector<StoredFile> list_files(const Path& shelf) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator next(shelf, error); !error && next != fs::directory_iterator(); next.increment(error)) {
    const std::string name = next->path().filename();
    const bool is_whole = name.size() == kKeyDigits && name.find_first_not_of("0123456789abcdef") == std::string::npos;
    struct stat status{};
    if ((is_whole || PendingFile::is_temporary(name)) && lstat(next->path().c_str(), &status) == 0)
      files.push_back({next->path(), round_up(status.st_size, kDiskBlock), status.st_mtim, is_whole});
  }
  return files;
}

}  // namespace

Cache Cache::from_environment() { return {configured_folder(), configured_limit()}; }

Path Cache::path_of(Shelf shelf) const {
  return folder_ / kLayout / (shelf == Shelf::kernels ? "kernels" : "libraries");
}

std::optional<std::vector<Bytes>> Cache::find(Shelf shelf, const std::string& key) const {
  const Path path = path_of(shelf) / key;
  if (std::error_code absent; !is_on() || !fs::is_regular_file(path, absent)) return std::nullopt;
  try {
    // A copy stays as it was checked, whatever becomes of the file.
    std::vector<Bytes> fields = split_fields(copy_file_contents(path));
    if (fields.empty() || fields.back().text() != checksum(key, std::span(fields).first(fields.size() - 1)))
      return std::nullopt;
    fields.pop_back();
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return fields;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::store(Shelf shelf, const std::string& key, std::vector<Bytes> fields) const {
  size_t size = 0;
  for (const Bytes& field : fields) size += field.size() + sizeof size;
  if (!would_keep(size)) return;
  fields.push_back(Bytes::copy_of(checksum(key, fields)));
  std::error_code ignored;
  // The entries are code that will be run, so a folder that is made here is for its owner alone.
  if (fs::create_directories(folder_, ignored)) fs::permissions(folder_, fs::perms::owner_all, ignored);
  fs::create_directories(path_of(shelf), ignored);
  const Path path = path_of(shelf) / key;
  if (!fs::is_regular_file(path, ignored)) fs::remove(path, ignored);
  try {
    make_room(round_up(static_cast<int64_t>(size + fields.back().size() + 2 * sizeof size), kDiskBlock));
    PendingFile file(path);
    for (const Bytes& piece : join_fields(std::move(fields))) file.write(piece.text());
    file.commit();
  } catch (const Error&) {
    return;
  }
}

/// The tally counts an entry before it is written, so it errs upwards, and each shrinking sets it right.
void Cache::make_room(int64_t bytes) const {
  const LockedFile tally(folder_ / kLayout / "size", kSecondsToWaitForLock);
  int64_t used = parse_integer(tally.read()).value_or(-1);
  if (used < 0) used = shrink_to(limit_);
  if (used > limit_ - bytes) used = shrink_to(limit_ - limit_ / 8 - bytes);
  tally.replace_from(0, std::to_string(used + bytes));
}

int64_t Cache::shrink_to(int64_t bytes) const {
  std::vector<StoredFile> files = list_files(path_of(Shelf::libraries));
  std::ranges::move(list_files(path_of(Shelf::kernels)), std::back_inserter(files));
  std::ranges::sort(files, {}, [](const StoredFile& file) { return std::pair(file.used.tv_sec, file.used.tv_nsec); });
  int64_t used = 0;
  for (const StoredFile& file : files) used += file.bytes;
  for (const StoredFile& file : files) {
    const bool goes =
        used > bytes || (!file.is_whole && file.used.tv_sec < std::time(nullptr) - kSecondsUntilAbandoned);
    if (std::error_code ignored; goes && fs::remove(file.path, ignored)) used -= file.bytes;
  }
  return used;
}

Cache::Usage Cache::usage(Shelf shelf) const {
  Usage usage;
  for (const StoredFile& file : folder_.empty() ? std::vector<StoredFile>() : list_files(path_of(shelf))) {
    usage.entries += file.is_whole ? 1 : 0;
    usage.bytes += file.bytes;
  }
  return usage;
}

void Cache::clear() const {
  if (std::error_code absent; folder_.empty() || !fs::is_directory(folder_ / kLayout, absent)) return;
  const LockedFile tally(folder_ / kLayout / "size", kSecondsToWaitForLock);
  shrink_to(-1);
  // Whoever stores next counts what is there.
  tally.replace_from(0, "");
}

}  // namespace kiln
