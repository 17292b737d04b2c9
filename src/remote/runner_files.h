// What a runner needs around it.
#pragma once

#include "remote/library_facts.h"

namespace kiln {

/// The program itself.
std::string_view runner_for(Arch arch);

/// The dynamic loaders of glibc and of musl. The runner is started through one, so it suits either.
std::array<std::string_view, 2> loaders_of(Arch arch);

/// The word that follows the library's path on the runner's command line, or nothing.
std::string_view runner_flag(const LibraryFacts& library);

/// The shim that was built with Tensorkiln for the library's back end, if it has one and there is one.
std::optional<Path> bundled_shim(const LibraryFacts& library);

}  // namespace kiln
