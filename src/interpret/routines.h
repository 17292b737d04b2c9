#pragma once

#include "interpret/interpreter.h"

namespace kiln {

/// One node of Family::routine. Its shapes are static, and `results` are its inferred types.
Tensors evaluate_routine(const Node& node, const Tensors& operands, const std::vector<Type>& results);

}  // namespace kiln
