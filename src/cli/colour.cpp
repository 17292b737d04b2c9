#include "cli/colour.h"

#include <unistd.h>

#include <cstdlib>

namespace kiln::cli {

bool shows_colour(int descriptor) {
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  return isatty(descriptor) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

std::string paint(const std::string& text, Colour colour, bool coloured) {
  return coloured ? "\033[" + std::to_string(static_cast<int>(colour)) + "m" + text + "\033[0m" : text;
}

}  // namespace kiln::cli
