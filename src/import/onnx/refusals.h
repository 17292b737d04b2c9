// Why some of ONNX's operators have no lowering.
#pragma once

#include <span>
#include <string_view>

namespace kiln::onnx {

struct Refusal {
  std::string_view reason;
  std::string_view remedy;
  std::string_view operators;  ///< Separated by spaces. Empty for all of the domain.
  std::string_view domain{};
};

std::span<const Refusal> all_refusals();
/// Null if the table does not name this operator.
const Refusal* find_refusal(std::string_view domain, std::string_view op);

}  // namespace kiln::onnx
