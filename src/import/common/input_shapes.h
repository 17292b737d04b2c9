#pragma once

#include "import/common/imported.h"

namespace kiln {

/// An input's shape as the graph gets it. An open axis, which is -1, becomes the symbol INPUT_AXIS, such as `image_0`.
/// Symbols that the user gave one value become it, and the others are declared in the module, with their bounds.
Shape declare_input_shape(Module& module, const ImportOptions& options, std::string_view input, Shape shape);

/// Throws if the user gave a dimension that no input has.
void check_dims_are_declared(const Module& module, const ImportOptions& options);

}  // namespace kiln
