#pragma once

#include "ir/builder.h"

namespace kiln {

/// NumPy's einsum, with ellipses, repeated labels and an implicit result. Operands are joined from left to right,
/// each pair by one matrix product.
Value einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace kiln
