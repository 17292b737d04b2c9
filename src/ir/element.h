// Reading and writing single elements of any type, at any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/dtype.h"

namespace kiln {

/// Exact, but for 64-bit integers beyond 2^53.
double read_real(DType dtype, const std::byte* element);

/// Of an integer or boolean type. A uint64 keeps its bits.
int64_t read_integer(DType dtype, const std::byte* element);

/// Floats round to nearest even. Integers truncate and saturate, and NaN becomes 0.
void write_real(DType dtype, std::byte* element, double value);

/// Integers wrap; floats round to nearest even.
void write_integer(DType dtype, std::byte* element, int64_t value);

}  // namespace kiln
