#pragma once

#include "import/archive/member.h"

namespace kiln::archive {

/// Judges by the first header's checksum, since the oldest tar files have no mark.
bool is_tar(const Bytes& file);

/// The plain files of a V7, ustar, GNU or pax archive, in their order, as views into `file` and with their names as
/// stored. Folders, links and devices are left out.
std::vector<Member> untar(const Bytes& file);

}  // namespace kiln::archive
