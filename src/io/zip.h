#pragma once

#include <functional>
#include <string>

#include "support/bytes.h"

namespace kiln {

struct ZipMember {
  std::string name;
  Bytes content;
};

/// Whether `file` ends as a zip archive does. Other data may come before the archive.
bool ends_with_zip(const Bytes& file);

/// Unpacks the members whose names `wanted` accepts, in their order. Throws, with `remedy`, if the archive is damaged
/// or one of them is larger than `most_bytes`.
std::vector<ZipMember> unzip(const Bytes& file, const std::function<bool(const std::string&)>& wanted,
                             size_t most_bytes, std::string_view remedy);

}  // namespace kiln
