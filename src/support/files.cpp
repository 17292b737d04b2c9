#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/leftovers.h"

namespace kiln {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_read(const Path& path) {
  fail("{}: cannot read it: {}; check the path and its permissions", path.string(), last_system_error());
}

Bytes read_stream(int descriptor, const Path& path) {
  std::vector<std::byte> content;
  std::array<std::byte, 65536> chunk{};
  while (true) {
    const ssize_t count = read(descriptor, chunk.data(), chunk.size());
    if (count == 0) return Bytes(std::move(content));
    if (count < 0 && errno != EINTR) fail_to_read(path);
    check_interrupt();
    if (count > 0) content.insert(content.end(), chunk.begin(), chunk.begin() + count);
  }
}

std::shared_ptr<void> own_mapping(void* address, size_t size) {
  return {address, [size](void* mapped) { munmap(mapped, size); }};
}

/// As much of the first `size` bytes as the file still has.
Bytes read_start(int descriptor, size_t size, const Path& path) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail_to_read(path);
  const std::shared_ptr<void> owner = own_mapping(address, size);
  // Faulting small pages in would take twice as long as the copy.
  madvise(address, size, MADV_HUGEPAGE);
  auto* content = static_cast<std::byte*>(address);
  size_t done = 0;
  while (done < size) {
    const ssize_t count = read(descriptor, content + done, size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to_read(path);
    if (count > 0) done += count;
  }
  return {owner, {content, done}};
}

Bytes load(const Path& path, bool maps) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read(path);
  const std::unique_ptr<int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });

  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_to_read(path);
  require(!S_ISDIR(status.st_mode), "{}: this is a folder; name a file", path.string());
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_stream(descriptor, path);

  const auto size = static_cast<size_t>(status.st_size);
  if (!maps) return read_start(descriptor, size, path);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_to_read(path);
  return {own_mapping(address, size), {static_cast<const std::byte*>(address), size}};
}

}  // namespace

Bytes read_file(const Path& path) { return load(path, /*maps=*/true); }
Bytes copy_file_contents(const Path& path) { return load(path, /*maps=*/false); }

PendingFile::PendingFile(Path destination) : destination_(std::move(destination)) {
  struct stat status{};
  if (stat(destination_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    // Renaming over /dev/null or a pipe would replace it.
    descriptor_ = open(destination_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    static std::atomic<unsigned> serial = 0;
    do {
      temporary_ = destination_.parent_path() / fmt::format(".kiln-{}-{}.partial", getpid(), serial++);
      note_leftover(this, temporary_);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
  }
  if (descriptor_ >= 0) return;
  forget_leftover(this);
  fail_to_write();
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
  forget_leftover(this);
}

void PendingFile::write(std::string_view content) {
  // A write to a disk does not end for a signal.
  constexpr size_t kLongestWrite = size_t{32} << 20U;
  while (!content.empty()) {
    check_interrupt();
    const ssize_t count = ::write(descriptor_, content.data(), std::min(content.size(), kLongestWrite));
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) content.remove_prefix(count);
  }
}

void PendingFile::make_executable() {
  struct stat status{};
  if (temporary_.empty() || fstat(descriptor_, &status) != 0) return;
  const mode_t readable = status.st_mode & 0444U;
  fchmod(descriptor_, status.st_mode | (readable >> 2U));
}

void PendingFile::commit() {
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to_write();
  if (!temporary_.empty() && rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void PendingFile::fail_to_write() const {
  fail("{}: cannot write it: {}; check that the folder exists, is writable and has room", destination_.string(),
       last_system_error());
}

void write_file(const Path& path, std::string_view content) {
  PendingFile file(path);
  file.write(content);
  file.commit();
}

TemporaryDirectory::TemporaryDirectory() {
  const char* configured = secure_getenv("TMPDIR");
  const std::string parent = configured != nullptr && *configured != '\0' ? configured : "/tmp";
  std::string pattern = parent + "/kiln-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail("cannot create a folder in {}: {}; set TMPDIR to a writable folder", parent, last_system_error());
  }
  path_ = pattern;
  note_leftover(this, pattern);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  forget_leftover(this);
}

}  // namespace kiln
