// The tokens of protocol buffers' text form.
#pragma once

#include <string>

#include "support/error.h"

namespace kiln::tensorflow {

/// Every call first passes over spaces and comments.
class TextScanner {
 public:
  explicit TextScanner(std::string_view text) : text_(text) {}

  bool at_end();
  /// The next character, or 0 at the end.
  char peek();
  bool accept(char symbol);
  /// A name or a number. Empty if there is neither here.
  std::string_view word();
  /// One or more adjacent string literals, joined and unescaped.
  std::string string();
  /// Passes over one value of any form and depth.
  void skip_value();

  /// Throws, with the line.
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  char take_from_string();
  void append_escape(std::string& result);
  uint32_t take_digits(int base, size_t most);

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace kiln::tensorflow
