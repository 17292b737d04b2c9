#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// Reads the tokens of the IR's text form. White space and # comments separate them.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// The next token's first character, or '\0' at the end.
  char peek();
  bool at_end();
  /// Consumes `token`, a word or punctuation, if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  std::string_view word();
  int64_t integer();
  double real();
  float real32();
  std::string string();

  int64_t line() const;
  [[noreturn]] void fail_expecting(std::string_view what);

 private:
  template <class Number>
  Number number();

  std::string_view text_;
  size_t position_ = 0;
};

/// The byte that the first two characters of `digits` spell in hexadecimal.
uint8_t hex_byte(std::string_view digits);

}  // namespace kiln
