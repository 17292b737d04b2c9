#pragma once

#include "cli/syntax.h"

namespace kiln::cli {

/// `shell` is bash, zsh or fish.
std::string completion_script(const std::string& shell, Syntax syntax);

}  // namespace kiln::cli
