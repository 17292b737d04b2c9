// Inputs that the caller no longer supplies, because they are bound to constants or kept as state.
#pragma once

#include "import/common/imported.h"

namespace kiln {

/// A user's value in the type of the input named `input`. Throws if the type cannot hold it, or if the shapes
/// disagree. An extent that is a symbol or -1 agrees with any. One number fills the shape, with 1 for those extents.
Tensor fit_constant(std::string_view input, const Tensor& value, DType dtype, const std::optional<Shape>& shape);

/// The values that constants give to the open dimensions of their inputs.
DimBindings dims_of_constants(const Module& module, const std::map<std::string, Tensor>& constants);

/// Replaces inputs by constants, in every entry function that has them.
void bind_constants(Module& module, const std::map<std::string, Tensor>& constants);

/// Makes a state variable of each pair of an input and an output, in every entry function that has the input. It
/// starts as zeros. The outputs are no longer returned, unless that would leave the function none.
void keep_states(Module& module, const std::map<std::string, std::string>& output_by_input);

}  // namespace kiln
