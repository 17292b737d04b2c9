#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

/// Converters write `list[i] = item` as the CONCATENATION of list[:i], the item and list[i + 1:], which copies the
/// whole list and hides that its length stays. If the parts, joined along axis 0, are those three, this emits a
/// scatter.
std::optional<Value> as_row_update(Operator& op, const Values& parts);

}  // namespace kiln::tflite
