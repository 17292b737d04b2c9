#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// `text` with control characters and broken UTF-8 written as \xNN, so that it is safe to show.
std::string printable(std::string_view text);

/// `printable(text)` in single quotes, for messages.
std::string quote(std::string_view text);

/// `text` with everything that a C identifier cannot hold replaced by underscores.
std::string to_identifier(std::string_view text);

std::vector<std::string> split(std::string_view text, std::string_view separators);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

template <class Range, class ToText>
std::string join(const Range& items, std::string_view separator, const ToText& to_text) {
  std::string result;
  std::string_view before;
  for (const auto& item : items) {
    result += before;
    result += to_text(item);
    before = separator;
  }
  return result;
}

std::string join(std::span<const std::string> items, std::string_view separator);

/// "[1, 224, 224, 3]".
std::string to_string(std::span<const int64_t> values);

/// "1 input", "2 inputs".
std::string counted(size_t count, std::string_view noun);

/// "choose from 'a', 'b'" for a short list, else "the nearest are ..." by edit distance from `wrong`.
std::string suggest(std::string_view wrong, std::vector<std::string> candidates);

}  // namespace kiln
