// What the readers of archives share.
#pragma once

#include <string>

#include "support/bytes.h"
#include "support/error.h"

namespace kiln::archive {

struct Member {
  std::string name;
  Bytes content;
};

constexpr size_t kMostMembers = 100'000;

inline void limit_members(size_t count, std::string_view remedy) {
  require(count <= kMostMembers, "the archive has more than {} members; {}", kMostMembers, remedy);
}

/// Trained weights hardly compress, whereas a file made to exhaust memory grows a thousandfold.
inline void limit_growth(uint64_t packed, uint64_t unpacked, std::string_view remedy) {
  constexpr uint64_t kFreeMebibytes = 256;
  constexpr uint64_t kMostGrowth = 20;
  require(unpacked <= (kFreeMebibytes << 20U) + kMostGrowth * packed,
          "it unpacks to more than the limit of {} MiB plus {} times its size; {}", kFreeMebibytes, kMostGrowth,
          remedy);
}

constexpr std::string_view kUnpackIt = "if you trust it, unpack it and name the file inside";
constexpr std::string_view kDownloadIt = "download it again";

}  // namespace kiln::archive
