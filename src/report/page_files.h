#pragma once

#include <string_view>

namespace kiln {

/// A file of report/page/, which the build compiles into libkiln (src/CMakeLists.txt).
std::string_view page_file(std::string_view name);

}  // namespace kiln
