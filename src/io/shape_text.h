#pragma once

#include <string_view>

#include "ir/type.h"

namespace kiln {

/// Reads "1x3x224x224", "1,3,224,224", "[1, 3, 224, 224]" or "(1, 3, 224, 224)". An open axis is `?`, `None` or -1,
/// and between commas an axis may be a name.
Shape shape_from_text(std::string_view text);

}  // namespace kiln
