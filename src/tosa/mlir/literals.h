#pragma once

#include "tosa/graph.h"

// Types and values as MLIR spells them.

namespace kiln::tosa::mlir {

std::string_view type_of(Element element);
/// "tensor<1x4xf32>", "!tosa.shape<2>".
std::string type_of(const TensorInfo& tensor);

/// In double quotes, with every byte but harmless ASCII escaped.
std::string string_literal(std::string_view text);
/// "6.0 : f32".
std::string number_literal(Element element, double value);
/// "array<i64: 1, 1>".
std::string array_literal(std::string_view type, const Ints& values);
/// Appends the tensor's data and type: "dense<[1, 2]> : tensor<2xi8>". Long lists are hexadecimal, or left out.
void append_values(std::string& text, const TensorInfo& tensor, bool elide);

}  // namespace kiln::tosa::mlir
