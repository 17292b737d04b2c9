// The folder in which clients find what was compiled.
#pragma once

#include "driver/library.h"
#include "support/json.h"
#include "support/locked_file.h"

namespace kiln::serve {

/// Of NAME.json, of the results that are Tensorkiln's own, and of the content of CompileModel.
constexpr int64_t kFormatVersion = 1;

/// Throws unless `name` can be a part of a file's name.
void check_kernel_name(const std::string& name);

void create_folder(const Path& folder);

/// Holds the exclusive lock on the folder's file.lock, which it waits for.
LockedFile lock_folder(const Path& folder);

/// Makes libNAME.so, libNAME.h and NAME.json in `scratch`, and moves them to `folder`. NAME.json comes last, so a
/// client that finds it finds its library. Returns what it holds.
Json publish(const Library& library, const std::string& name, bool is_dynamic, const Path& scratch, const Path& folder);

}  // namespace kiln::serve
