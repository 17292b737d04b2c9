#pragma once

#include "heap.h"
#include "numbers.h"

namespace kiln::runtime {

/// Operands: largest values and their indices, both [tasks, count]; values [tasks, length].
/// Extents: length, count. The count is from 1 to the length.
template <class T>
int32_t top_k(void* const* operands, const int64_t* extents, void* /*scratch*/, int64_t task) {
  const auto length = static_cast<int32_t>(extents[0]);
  const auto count = static_cast<int32_t>(extents[1]);
  T* largest = static_cast<T*>(operands[0]) + task * count;
  int32_t* indices = static_cast<int32_t*>(operands[1]) + task * count;
  const T* values = static_cast<const T*>(operands[2]) + task * length;

  const auto exceeds = [](T a, T b) { return a > b || (is_nan(a) && !is_nan(b)); };
  const auto ranks_lower = [&](int32_t a, int32_t b) {
    return a < b ? exceeds(values[b], values[a]) : !exceeds(values[a], values[b]);
  };
  // The best so far are a heap with the worst of them at the root, so most values cost one comparison.
  for (int32_t i = 0; i < count; ++i) indices[i] = i;
  make_heap(indices, count, ranks_lower);
  for (int32_t i = count; i < length; ++i) {
    if (!exceeds(values[i], values[indices[0]])) continue;
    indices[0] = i;
    sift_down(indices, count, 0, ranks_lower);
  }
  for (int32_t size = count; size > 1; --size) pop_heap(indices, size, ranks_lower);
  for (int32_t i = 0; i < count; ++i) largest[i] = values[indices[i]];
  return 0;
}

}  // namespace kiln::runtime
