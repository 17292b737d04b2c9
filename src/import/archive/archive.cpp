#include "import/archive/archive.h"

#include <algorithm>

#include "import/archive/gzip.h"
#include "import/archive/tar.h"
#include "import/archive/zip.h"
#include "support/text.h"

namespace kiln::archive {
namespace {

constexpr size_t kLongestName = 1024;

/// A file's resource fork, which has the file's own name and extension.
bool is_from_macos(const std::string& name) {
  return is_named_by(name, "__MACOSX") || name.substr(name.rfind('/') + 1).starts_with("._");
}

Bytes find_member(const Files& files, const std::string& wanted) {
  if (files.contains(wanted)) return files.at(wanted);
  std::vector<std::string> all;
  std::vector<std::string> matching;
  for (const auto& [name, content] : files) (name.ends_with("/" + wanted) ? matching : all).push_back(name);
  if (matching.empty()) fail("the archive has no file {}; {}", quote(wanted), suggest(wanted, all));
  if (matching.size() > 1) fail("the archive has several files {}; {}", quote(wanted), suggest(wanted, matching));
  return files.at(matching[0]);
}

}  // namespace

bool is_archive(const Bytes& file) { return is_tar(file) || starts_as_zip(file); }

Files unpack(const Bytes& file) {
  require(is_archive(file), "this is not a zip or tar archive, so no path leads into it; name the file itself");
  Files files;
  for (const auto& [stored, content] : is_tar(file) ? untar(file) : unzip(file)) {
    require(stored.size() <= kLongestName, "a name in the archive is over {} bytes long; {}", kLongestName, kUnpackIt);
    const std::string name = clean_name(stored);
    if (!name.empty() && !is_from_macos(name)) files[name] = content;
  }
  return files;
}

std::string clean_name(std::string_view name) {
  std::vector<std::string> parts;
  // Some of Windows' tools write backslashes.
  for (const std::string& part : split(name, "/\\")) {
    if (part == ".." && !parts.empty()) parts.pop_back();
    if (part != ".." && part != ".") parts.push_back(printable(part));
  }
  return join(parts, "/");
}

bool is_named_by(const std::string& name, const std::string& wanted) {
  return ("/" + name + "/").find("/" + wanted + "/") != std::string::npos;
}

Location locate(const Path& path) {
  std::error_code absent;
  if (std::filesystem::exists(path, absent)) return {path};
  for (Path file = path.parent_path(); file.has_relative_path(); file = file.parent_path()) {
    if (!std::filesystem::is_regular_file(file, absent)) continue;
    std::vector<std::string> parts = split(path.native().substr(file.native().size()), "/");
    std::erase(parts, ".");
    return {file, join(parts, "/", printable)};
  }
  return {path};
}

Bytes read_file_or_member(const Path& path) {
  const Location location = locate(path);
  Bytes content = read_file(location.file);
  if (location.member.empty()) return content;
  return in_context([&] { return location.file.string(); },
                    [&] { return find_member(unpack(is_gzip(content) ? gunzip(content) : content), location.member); });
}

}  // namespace kiln::archive
