// Work on sequences of either kind. A position is an int64 scalar, which counts from the end if it is negative.
#pragma once

#include "import/onnx/item.h"

namespace kiln::onnx {

Dim length_of(Builder& b, const Item& sequence);
Value element_at(Builder& b, const Item& sequence, Value position);
Item appended(Builder& b, const Item& sequence, Value element);
Item inserted(Builder& b, const Item& sequence, Value element, Value position);
Item erased(Builder& b, const Item& sequence, Value position);

}  // namespace kiln::onnx
