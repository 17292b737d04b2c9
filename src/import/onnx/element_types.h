// ONNX's element types, by their numbers in the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/dtype.h"

namespace kiln::onnx {

/// Empty for strings, complex numbers, float8 and types narrower than a byte.
std::optional<DType> find_dtype(int64_t element_type);
/// Throws Unsupported, naming the type, where `find_dtype` is empty.
DType to_dtype(int64_t element_type);
int64_t to_element_type(DType dtype);
std::string element_type_name(int64_t element_type);

}  // namespace kiln::onnx
