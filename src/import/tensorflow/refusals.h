// Why some of TensorFlow's operators have no lowering. Error messages and docs/operators.md both quote this table.
#pragma once

#include <span>
#include <string_view>

namespace kiln::tensorflow {

struct Refusal {
  std::string_view reason;
  std::string_view remedy;
  std::string_view operators;  ///< Separated by spaces.
};

std::span<const Refusal> all_refusals();

/// Null if the table does not name this operator.
const Refusal* find_refusal(std::string_view op);

}  // namespace kiln::tensorflow
