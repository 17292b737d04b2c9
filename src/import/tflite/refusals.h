// Why the builtins that have no lowering have none. Error messages and docs/operators.md both quote this table.
#pragma once

#include <string_view>

namespace kiln::tflite {

struct Refusal {
  std::string_view reason;
  std::string_view remedy;
  std::string_view operators;  ///< Separated by spaces.
};

/// Null if the table does not name this builtin.
const Refusal* find_refusal(std::string_view builtin);

}  // namespace kiln::tflite
