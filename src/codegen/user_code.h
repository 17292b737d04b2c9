// The files that hold the user's own operators.
#pragma once

#include <set>

#include "plan/plan.h"
#include "support/files.h"

namespace kiln::codegen {

struct UserFile {
  Path path;       ///< Absolute.
  bool is_shared;  ///< Or else an object or an archive.
};

/// Throws unless the file is an object, an archive or a shared library for `arch` that defines the function.
UserFile find_user_function(const Path& path, const std::string& function, Arch arch);

/// The names of the user's functions that the plan calls.
std::set<std::string> user_functions(const Plan& plan);

}  // namespace kiln::codegen
