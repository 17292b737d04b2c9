// What to tell someone who names a file that is no model, or a model in a format that is not read.
#pragma once

#include "support/files.h"

namespace kiln {

void refuse_lfs_pointer(const Bytes& content);

/// Says what the file is, as far as its first bytes tell, and what to do.
[[noreturn]] void refuse_foreign(const Bytes& content);
[[noreturn]] void refuse_folder(const Path& folder);

/// Throws if a member of this name shows an archive to be a framework's own file.
void refuse_archive_with(std::string_view file_name);

}  // namespace kiln
