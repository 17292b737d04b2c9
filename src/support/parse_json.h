#pragma once

#include <string_view>

#include "support/json.h"

namespace kiln {

/// Copying and printing JSON recurse, so deeper text could overflow the stack.
constexpr int kDeepestJson = 64;

bool is_nested_too_deeply(std::string_view json);

/// For text from outside. The result `is_discarded()` if the text is malformed or too deep.
Json parse_json(std::string_view text);

}  // namespace kiln
