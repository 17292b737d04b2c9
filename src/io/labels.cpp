#include "io/labels.h"

#include <optional>

#include "support/text.h"

namespace kiln {
namespace {

constexpr int64_t kMostClasses = 1 << 20;

void append_utf8(std::string& text, uint32_t code) {
  const int extra = code < 0x80 ? 0 : 1 + int{code >= 0x800} + int{code >= 0x10000};
  const uint32_t lead = extra == 0 ? 0 : 0xff80U >> extra;
  text += static_cast<char>(lead | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
}

std::string to_utf8(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) return std::string(content.substr(3));
  const bool big_endian = content.starts_with("\xfe\xff");
  if (!big_endian && !content.starts_with("\xff\xfe")) return std::string(content);

  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(content[at + (big_endian ? 1 : 0)]) |
           static_cast<uint8_t>(content[at + (big_endian ? 0 : 1)]) << 8U;
  };
  std::string text;
  for (size_t at = 2; at + 1 < content.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < content.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string_view trimmed(std::string_view text, std::string_view junk = " \t") {
  text.remove_prefix(std::min(text.find_first_not_of(junk), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

/// Lines such as "3 cat" or "3: cat", with ascending numbers.
std::optional<std::vector<std::string>> by_leading_number(const std::vector<std::string>& lines) {
  constexpr std::string_view kAfterNumber = " \t:,";
  std::vector<std::string> labels;
  for (const std::string_view line : lines) {
    const size_t end = line.find_first_of(kAfterNumber);
    const std::optional<int64_t> number = parse_integer(line.substr(0, end));
    if (end == std::string_view::npos || !number || *number < std::ssize(labels) || *number >= kMostClasses)
      return std::nullopt;
    labels.resize(*number);
    labels.emplace_back(trimmed(line.substr(end), kAfterNumber));
  }
  return labels;
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view content) {
  std::vector<std::string> lines;
  for (const std::string& line : split(to_utf8(content), "\r\n")) {
    if (!trimmed(line).empty()) lines.emplace_back(trimmed(line));
  }
  return by_leading_number(lines).value_or(lines);
}

}  // namespace kiln
