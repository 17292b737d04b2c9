// Zip, tar and gzip files, read in memory. Nothing in them is trusted.
#pragma once

#include <map>

#include "import/archive/member.h"
#include "support/files.h"

namespace kiln::archive {

/// By name. A name is printable and relative, and has no "." or ".." among its parts.
using Files = std::map<std::string, Bytes>;

/// Whether it is a zip or a tar file. Either may first need `gunzip`.
bool is_archive(const Bytes& file);

/// The plain files, without those that macOS adds. Of two with one name, the later holds.
Files unpack(const Bytes& file);

/// `name` as `Files` would spell it. What would lead out of the archive is dropped, as unzip drops it.
std::string clean_name(std::string_view name);

/// Whether `name` is `wanted`, lies in that folder, or does either once some leading folders are left out.
bool is_named_by(const std::string& name, const std::string& wanted);

/// A path may go on into an archive, as in zoo.tgz/model.tflite.
struct Location {
  Path file;
  std::string member{};  ///< Empty for the file itself.
};

/// Splits `path` after a regular file, if there is one before its end.
Location locate(const Path& path);

/// Like `read_file`, but the path may go on into an archive.
Bytes read_file_or_member(const Path& path);

}  // namespace kiln::archive
