#pragma once

#include "load/loaded_model.h"

namespace kiln {

/// Maps a compiled shared library into this process. `name` stands for it in errors.
std::shared_ptr<const LoadedModel> load_here(const Path& path, std::string name);

}  // namespace kiln
