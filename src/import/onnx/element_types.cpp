#include "import/onnx/element_types.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace kiln::onnx {
namespace {

/// By number. Those that the IR has are spelled as it spells them.
constexpr std::array<std::string_view, 29> kNames = {
    "undefined",  "float32",      "uint8",          "int8",       "uint16",         "int16",  "int32",     "int64",
    "string",     "bool",         "float16",        "float64",    "uint32",         "uint64", "complex64", "complex128",
    "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",  "int4",      "float4e2m1",
    "float8e8m0", "uint2",        "int2",           "float6e2m3", "float6e3m2"};

}  // namespace

std::string element_type_name(int64_t element_type) {
  if (element_type < 0 || element_type >= std::ssize(kNames)) return fmt::format("number {}", element_type);
  return std::string(kNames[element_type]);
}

std::optional<DType> find_dtype(int64_t element_type) { return parse_dtype(element_type_name(element_type)); }

int64_t to_element_type(DType dtype) { return std::ranges::find(kNames, name_of(dtype)) - kNames.begin(); }

DType to_dtype(int64_t element_type) {
  if (const std::optional<DType> dtype = find_dtype(element_type)) return *dtype;
  unsupported(
      "the element type {} is not supported; export the model with booleans, integers of 8 to 64 bits, or floats of 16 "
      "to 64 bits",
      element_type_name(element_type));
}

}  // namespace kiln::onnx
