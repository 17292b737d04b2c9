#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::tflite {

/// The names of the builtin operators, by code.
std::span<const std::string_view> builtin_names();

/// "BUILTIN_" and the number for a code that this release does not know.
std::string builtin_name(int code);

}  // namespace kiln::tflite
