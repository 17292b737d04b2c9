// The values that users bind to inputs.
#pragma once

#include "ir/tensor.h"
#include "support/json.h"

namespace kiln {

/// Takes a number or a boolean; nested lists of them; the path of a .npy file; or an object with "dtype", "shape" and
/// "hex", the array's bytes in hexadecimal. Numbers without a type are int64 if all are whole, else float64.
Tensor constant_from_json(const Json& value);

/// Takes a number, numbers with commas between them, a JSON list, or the path of a .npy file.
Tensor constant_from_text(const std::string& text);

}  // namespace kiln
