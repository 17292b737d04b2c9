#include "tosa/graph.h"

#include "support/text.h"

namespace kiln::tosa {
namespace {

struct ElementInfo {
  std::string_view name;
  DType storage;
};

const ElementInfo& info(Element element) {
  static constexpr ElementInfo kElements[] = {
      {"bool", DType::boolean}, {"int4", DType::i8},   {"int8", DType::i8},    {"int16", DType::i16},
      {"int32", DType::i32},    {"int48", DType::i64}, {"fp32", DType::f32},   {"fp16", DType::f16},
      {"bf16", DType::bf16},    {"shape", DType::i64}, {"fp8e4m3", DType::u8}, {"fp8e5m2", DType::u8},
  };
  return kElements[static_cast<size_t>(element) - 1];
}

}  // namespace

std::string_view name_of(Opcode opcode) {
  static constexpr std::string_view kNames[] = {"UNKNOWN",
#define KILN_NAME(enumerator, name) #name,
                                                KILN_TOSA_OPERATORS(KILN_NAME)
#undef KILN_NAME
  };
  return kNames[static_cast<size_t>(opcode)];
}

std::string_view name_of(Element element) { return info(element).name; }

std::string to_string(const TensorInfo& tensor) {
  return std::string(name_of(tensor.element)) + kiln::to_string(tensor.shape);
}

bool is_float(Element element) { return element >= Element::fp32 && element != Element::shape; }

DType storage_of(Element element) { return info(element).storage; }

}  // namespace kiln::tosa
