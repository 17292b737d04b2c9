// Why some of ONNX's operators have no lowering.
#pragma once

#include <cstdint>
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
/// Throws Unsupported, with the reason why this operator has no lowering.
[[noreturn]] void refuse_operator(std::string_view domain, std::string_view op);
/// Throws unless operators of this version of their domain are understood.
void check_opset(std::string_view domain, int64_t opset);

}  // namespace kiln::onnx
