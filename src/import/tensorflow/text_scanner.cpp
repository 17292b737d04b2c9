#include "import/tensorflow/text_scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace kiln::tensorflow {
namespace {

bool is_quote(char symbol) { return symbol == '"' || symbol == '\''; }

bool is_in_word(char symbol) {
  return std::isalnum(static_cast<unsigned char>(symbol)) != 0 || symbol == '_' || symbol == '.' || symbol == '-' ||
         symbol == '+';
}

void append_utf8(std::string& result, uint32_t code) {
  const int trailing = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  result += static_cast<char>(kLeads[trailing] | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) result += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
}

}  // namespace

bool TextScanner::at_end() {
  while (position_ < text_.size()) {
    if (text_[position_] == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (std::isspace(static_cast<unsigned char>(text_[position_])) != 0) {
      ++position_;
    } else {
      return false;
    }
  }
  return true;
}

char TextScanner::peek() { return at_end() ? '\0' : text_[position_]; }

bool TextScanner::accept(char symbol) {
  if (peek() != symbol) return false;
  ++position_;
  return true;
}

std::string_view TextScanner::word() {
  if (at_end()) return {};
  const size_t start = position_;
  while (position_ < text_.size() && is_in_word(text_[position_])) ++position_;
  return text_.substr(start, position_ - start);
}

std::string TextScanner::string() {
  if (!is_quote(peek())) reject("expected a string in quotes");
  std::string result;
  while (is_quote(peek())) {
    const char closing = text_[position_++];
    for (char symbol = take_from_string(); symbol != closing; symbol = take_from_string()) {
      symbol == '\\' ? append_escape(result) : result.push_back(symbol);
    }
  }
  return result;
}

char TextScanner::take_from_string() {
  if (position_ == text_.size() || text_[position_] == '\n') reject("a string lacks its closing quote");
  return text_[position_++];
}

void TextScanner::append_escape(std::string& result) {
  constexpr std::string_view kLetters = "abfnrtv\\?'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\?'\"";
  const char letter = take_from_string();
  if (const size_t known = kLetters.find(letter); known != std::string_view::npos) {
    result += kMeanings[known];
  } else if (letter == 'x' || letter == 'X') {
    result += static_cast<char>(take_digits(16, 2));
  } else if (letter == 'u' || letter == 'U') {
    append_utf8(result, take_digits(16, letter == 'u' ? 4 : 8));
  } else {
    --position_;
    result += static_cast<char>(take_digits(8, 3));
  }
}

uint32_t TextScanner::take_digits(int base, size_t most) {
  const char* first = text_.data() + position_;
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(first, first + std::min(most, text_.size() - position_), value, base);
  if (error != std::errc()) reject("a string holds a malformed escape");
  position_ += end - first;
  return value;
}

void TextScanner::skip_value() {
  int64_t depth = 0;
  do {
    if (at_end()) reject("the text ends too soon");
    const char symbol = peek();
    if (is_quote(symbol)) {
      string();
    } else if (word().empty()) {
      if (symbol == '{' || symbol == '<' || symbol == '[') ++depth;
      if (symbol == '}' || symbol == '>' || symbol == ']') --depth;
      if (depth < 0) reject("expected a value");
      ++position_;
    }
  } while (depth > 0);
}

void TextScanner::reject(std::string_view problem) const {
  fail("line {}: {}; correct the text, or export the model again",
       1 + std::ranges::count(text_.substr(0, position_), '\n'), problem);
}

}  // namespace kiln::tensorflow
