#pragma once

#include <filesystem>
#include <string_view>

#include "support/bytes.h"

namespace kiln {

using Path = std::filesystem::path;

/// Maps a file read-only. Pipes and devices are read to their end instead.
Bytes read_file(const Path& path);

/// For a file that others may shorten or change while its contents are in use.
Bytes copy_file_contents(const Path& path);

/// A file that appears whole at `commit()`, or not at all.
class PendingFile {
 public:
  explicit PendingFile(Path destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Whether a file of this name is one that has not been committed.
  static bool is_temporary(std::string_view name) { return name.starts_with(".kiln-") && name.ends_with(".partial"); }

  void write(std::string_view content);
  void make_executable();
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  Path destination_;
  Path temporary_;  // Empty when writing straight to a device or pipe, and once committed.
  int descriptor_ = -1;
};

void write_file(const Path& path, std::string_view content);

/// A fresh private directory under $TMPDIR, removed with its contents on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

}  // namespace kiln
