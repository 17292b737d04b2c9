#include "cli/arguments.h"

#include "support/text.h"

namespace kiln::cli {

std::pair<std::string, Ints> parse_shape(std::string_view text) {
  const size_t equals = text.rfind('=');
  const bool named = equals != std::string_view::npos;
  Ints extents;
  for (const std::string& word : split(named ? text.substr(equals + 1) : text, "xX,[]() ")) {
    const int64_t extent = parse_integer(word).value_or(-1);
    require(extent >= 0, "--shape {}: {} is not an extent; write it as NAME=1x224x224x3", quote(text), quote(word));
    extents.push_back(extent);
  }
  return {std::string(named ? text.substr(0, equals) : ""), extents};
}

}  // namespace kiln::cli
