#include "ir/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

}  // namespace

bool Scanner::at_end() {
  while (true) {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    if (position_ == text_.size()) return true;
    if (text_[position_] != '#') return false;
    position_ = text_.find('\n', position_);
  }
}

char Scanner::peek() { return at_end() ? '\0' : text_[position_]; }

bool Scanner::accept(std::string_view token) {
  if (at_end() || !text_.substr(position_).starts_with(token)) return false;
  const size_t end = position_ + token.size();
  if (is_word_character(token.back()) && end < text_.size() && is_word_character(text_[end])) return false;
  position_ = end;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(quote(token));
}

std::string_view Scanner::word() {
  if (!is_word_character(peek())) fail_expecting("a name");
  const size_t start = position_;
  while (position_ < text_.size() && is_word_character(text_[position_])) ++position_;
  return text_.substr(start, position_ - start);
}

template <class Number>
Number Scanner::number() {
  if (at_end()) fail_expecting("a number");
  Number value{};
  const auto [end, error] = std::from_chars(text_.begin() + position_, text_.end(), value);
  if (error != std::errc()) fail_expecting("a number");
  position_ = end - text_.begin();
  return value;
}

int64_t Scanner::integer() { return number<int64_t>(); }
double Scanner::real() { return number<double>(); }
float Scanner::real32() { return number<float>(); }

std::string Scanner::string() {
  expect("\"");
  const size_t end = text_.find('"', position_);
  require(end != std::string_view::npos, "a string is not closed");
  std::string value;
  while (position_ < end) {
    const bool escaped = text_.substr(position_).starts_with("\\x");
    value += escaped ? static_cast<char>(hex_byte(text_.substr(position_ + 2))) : text_[position_];
    position_ += escaped ? 4 : 1;
  }
  ++position_;
  return value;
}

int64_t Scanner::line() const { return 1 + std::ranges::count(text_.substr(0, position_), '\n'); }

void Scanner::fail_expecting(std::string_view what) {
  if (at_end()) fail("expected {}, but the text ends", what);
  const std::string_view rest = text_.substr(position_, 20);
  fail("expected {} at {}", what, quote(rest.substr(0, rest.find('\n'))));
}

uint8_t hex_byte(std::string_view digits) {
  digits = digits.substr(0, 2);
  uint8_t byte = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
  if (end - digits.begin() != 2) fail("{} is not a hexadecimal byte", quote(digits));
  return byte;
}

}  // namespace kiln
