#include "io/shape_text.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

std::optional<Dim> parse_extent(std::string_view word) {
  if (word == "?" || word == "None") return -1;
  const std::optional<int64_t> extent = parse_integer(word);
  return extent && *extent >= -1 ? std::optional<Dim>(*extent) : std::nullopt;
}

/// Alone, a word such as `batchx224x224x3` is more likely a list than the name of a vector's length.
bool is_name(const std::string& word, bool alone) {
  const bool like_list = alone && std::ranges::any_of(split(word, "xX"), [](const std::string& part) {
                           return parse_extent(part).has_value();
                         });
  return word != "None" && to_identifier(word) == word && !like_list;
}

/// Model cards write the multiplication sign, and Python puts quotes around the names in a shape.
std::string in_plain_letters(std::string text) {
  constexpr std::string_view kTimes = "\u00d7";
  for (size_t at = text.find(kTimes); at != std::string::npos; at = text.find(kTimes, at))
    text.replace(at, kTimes.size(), ",");
  for (size_t at = text.find(" x "); at != std::string::npos; at = text.find(" x ", at)) text.replace(at, 3, ",");
  std::erase_if(text, [](char letter) { return letter == '\'' || letter == '"'; });
  return text;
}

}  // namespace

Shape shape_from_text(std::string_view text) {
  const std::vector<std::string> items = split(in_plain_letters(std::string(text)), ",[]() \t");
  Shape shape;
  for (const std::string& item : items) {
    if (is_name(item, items.size() == 1)) {
      shape.push_back(Dim::symbol(item));
      continue;
    }
    for (const std::string& word : split(item, "xX")) {
      const std::optional<Dim> extent = parse_extent(word);
      if (!extent) fail("{} is not an extent", quote(word));
      shape.push_back(*extent);
    }
  }
  return shape;
}

}  // namespace kiln
