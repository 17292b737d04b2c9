#include "support/locked_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>

#include "support/error.h"
#include "support/stopwatch.h"

namespace kiln {

LockedFile::LockedFile(Path path, double patience, Links links)
    : path_(std::move(path)),
      descriptor_(
          open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | (links == Links::refused ? O_NOFOLLOW : 0), 0666)) {
  if (descriptor_ < 0) fail_to_write(errno);
  constexpr int kMicrosecondsBetweenTries = 200;
  const Stopwatch waited;
  while (flock(descriptor_, std::isinf(patience) ? LOCK_EX : LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (waited.seconds() > patience) {
      close(descriptor_);
      fail("{}: another process keeps it locked; end that process, or use another file", path_.string());
    }
    usleep(kMicrosecondsBetweenTries);
  }
}

LockedFile::~LockedFile() {
  // Closing is not enough if another thread has forked meanwhile.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

std::string LockedFile::read() const {
  std::string content;
  std::array<char, 16384> chunk{};
  while (true) {
    const ssize_t count = pread(descriptor_, chunk.data(), chunk.size(), std::ssize(content));
    if (count == 0) return content;
    if (count > 0) content.append(chunk.data(), count);
    require(count > 0 || errno == EINTR, "{}: cannot read it: {}; name a plain file", path_.string(),
            std::generic_category().message(errno));
  }
}

void LockedFile::replace_from(size_t offset, std::string_view content) const {
  const auto end_at = [&](size_t size) { return ftruncate(descriptor_, static_cast<off_t>(size)) == 0; };
  for (size_t done = 0; done < content.size();) {
    const ssize_t count =
        pwrite(descriptor_, content.data() + done, content.size() - done, static_cast<off_t>(offset + done));
    if (const int error = errno; count < 0 && error != EINTR) {
      end_at(offset);
      fail_to_write(error);
    }
    if (count > 0) done += count;
  }
  if (!end_at(offset + content.size())) fail_to_write(errno);
}

void LockedFile::fail_to_write(int error) const {
  fail("{}: cannot write it: {}; check that the folder exists, is writable and has room", path_.string(),
       std::generic_category().message(error));
}

}  // namespace kiln
