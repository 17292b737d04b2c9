#pragma once

#include <cstdint>
#include <string>

namespace kiln::cli {

/// Numbered as terminals number them.
enum class Colour : uint8_t { bold = 1, faint = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

/// Only on a terminal, and not if NO_COLOR is set or TERM is dumb.
bool shows_colour(int descriptor);

std::string paint(const std::string& text, Colour colour, bool coloured);

}  // namespace kiln::cli
