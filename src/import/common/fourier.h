// Complex tensors, which are floats with a last axis of 2, and their transforms.
#pragma once

#include "ir/builder.h"

namespace kiln {

Value real_part(Builder& b, Value z);
Value imaginary_part(Builder& b, Value z);
Value magnitude(Builder& b, Value z);

/// NumPy's rfft2: the last two axes are cut or padded with zeros to `height` and `width`.
Value real_fft_2d(Builder& b, Value x, int64_t height, int64_t width);

}  // namespace kiln
