#pragma once

#include <functional>

#include "import/archive/member.h"

namespace kiln::archive {

bool starts_as_zip(const Bytes& file);

/// Whether `file` ends as a zip archive does. Other data may come before the archive.
bool ends_with_zip(const Bytes& file);

struct UnzipOptions {
  std::function<bool(const std::string& name)> wanted{};  ///< All, if empty.
  size_t most_member_bytes = SIZE_MAX;
  std::string_view if_damaged = kDownloadIt;
  std::string_view if_refused = kUnpackIt;  ///< For an archive past a limit, encrypted, or compressed in a rare way.
};

/// The plain files, in their order and with their names as stored. Folders and links are left out.
std::vector<Member> unzip(const Bytes& file, const UnzipOptions& options = {});

}  // namespace kiln::archive
