#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// One label a line, in UTF-8 or, after a byte order mark, UTF-16. If every line starts with a number and goes on
/// with a name, the numbers are the classes, and those that are left out get empty labels.
std::vector<std::string> parse_labels(std::string_view content);

}  // namespace kiln
