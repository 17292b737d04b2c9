#pragma once

#include "support/files.h"

namespace kiln {

/// A file, created if it is absent, that one process at a time has open. The lock ends with its holder, however that
/// dies.
class LockedFile {
 public:
  enum class Links : uint8_t { followed, refused };

  /// Throws if another keeps the file for longer than `patience` seconds.
  LockedFile(Path path, double patience, Links links = Links::followed);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile();

  std::string read() const;
  /// Replaces all from `offset` on. After a failure the file ends at `offset`.
  void replace_from(size_t offset, std::string_view content) const;

 private:
  [[noreturn]] void fail_to_write(int error) const;

  Path path_;
  int descriptor_;
};

}  // namespace kiln
