// The routines that fold values into others: running sums and scatters.
#pragma once

#include "numbers.h"
#include "program.h"

namespace kiln::runtime {

/// Operands: sums and values, both [tasks, length, width]. Extents: length, width.
template <class T>
int32_t cumulative_sum(void* const* operands, const int64_t* extents, void* /*scratch*/, int64_t task) {
  const int64_t width = extents[1];
  const int64_t size = extents[0] * width;
  T* sums = static_cast<T*>(operands[0]) + task * size;
  const T* values = static_cast<const T*>(operands[1]) + task * size;
  for (int64_t i = 0; i < size; ++i) sums[i] = i < width ? values[i] : wrapping_add(sums[i - width], values[i]);
  return 0;
}

template <class T>
T updated(Update update, T old, T value) {
  switch (update) {
    case Update::add: return wrapping_add(old, value);
    case Update::mul: return wrapping_mul(old, value);
    case Update::max: return old > value || is_nan(old) ? old : value;
    case Update::min: return old < value || is_nan(old) ? old : value;
    default: return value;
  }
}

/// One task. Operands: data [rows, width], changed in place; indices [count]; updates [count, width].
/// Extents: rows, width, count, and the Update.
template <class T>
int32_t scatter(void* const* operands, const int64_t* extents, void* /*scratch*/, int64_t /*task*/) {
  const int64_t rows = extents[0];
  const int64_t width = extents[1];
  const int64_t count = extents[2];
  const auto update = static_cast<Update>(extents[3]);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = static_cast<const int32_t*>(operands[1])[i];
    if (index < 0 || index >= rows) return 1;
    T* row = static_cast<T*>(operands[0]) + index * width;
    const T* values = static_cast<const T*>(operands[2]) + i * width;
    if (update == Update::replace && width > 1) {
      __builtin_memcpy(row, values, width * sizeof(T));
      continue;
    }
    for (int64_t column = 0; column < width; ++column) row[column] = updated(update, row[column], values[column]);
  }
  return 0;
}

}  // namespace kiln::runtime
