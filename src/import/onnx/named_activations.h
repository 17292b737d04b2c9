// The activations that recurrent and fused operators name in their attributes.
#pragma once

#include <deque>

#include "import/common/recurrent.h"
#include "import/onnx/operation.h"

namespace kiln::onnx {

/// The function takes its parameters, if it has any, from the front of the lists. It uses its defaults if they are
/// empty.
Transform named_activation(Builder& b, std::string_view name, std::deque<double>& alphas, std::deque<double>& betas);

/// Applies the function that the attribute `activation` names, if there is one. `parameters` are its alpha and beta.
Value fused_activation(Operation& op, Value x, const std::vector<double>& parameters);

}  // namespace kiln::onnx
