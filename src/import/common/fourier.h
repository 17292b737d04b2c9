// NumPy's Fourier transforms, of any length, over the last axes of a tensor.
#pragma once

#include "import/common/complex.h"

namespace kiln {

Value complex_fft(Builder& b, Value z, int64_t axes, bool inverse);

/// The axes are first cut, or padded with zeros, to `lengths`. The result has the lower half of the last one.
Value real_fft(Builder& b, Value x, const Shape& lengths);

/// `lengths` are those of the result.
Value inverse_real_fft(Builder& b, Value z, const Shape& lengths);

inline Value real_fft_2d(Builder& b, Value x, Dim height, Dim width) { return real_fft(b, x, {height, width}); }

}  // namespace kiln
