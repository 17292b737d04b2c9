#pragma once

#include "system.h"

namespace kiln::runtime {

constexpr size_t kHugePage = size_t{2} << 20U;

/// Large blocks ask for huge pages, which spare the TLB and spread evenly over the caches' sets.
inline void* allocate_block(size_t size) {
  const bool huge = size >= kHugePage / 2;
  const size_t alignment = huge ? kHugePage : kCacheLine;
  const size_t rounded = (size / alignment + (size % alignment != 0 || size == 0 ? 1 : 0)) * alignment;
  void* block = nullptr;
  if (posix_memalign(&block, alignment, rounded) != 0) return nullptr;
  if (huge) madvise(block, rounded, kAdviseHugePages);
  return block;
}

/// One of the pool's blocks. The compiler has chosen which tensors take turns in it, and it only ever grows, so a run
/// allocates nothing unless a tensor is larger than any before.
struct Block {
  void* data;
  int64_t capacity;

  /// Keeps the contents. Returns false, with the block as it was, if there is not the memory.
  bool reserve(int64_t bytes) {
    constexpr int64_t kLargest = sizeof(size_t) == 8 ? int64_t{1} << 36 : int64_t{1} << 30;
    if (bytes <= capacity) return true;
    if (bytes > kLargest) return false;
    // Growing by half makes a list that gains one element at a time cost no more than a few copies.
    const int64_t grown = bytes > capacity + capacity / 2 ? bytes : capacity + capacity / 2;
    // Integer kernels may read a few bytes past a tensor's end.
    void* larger = allocate_block(static_cast<size_t>(grown) + kCacheLine);
    if (larger == nullptr) return false;
    if (capacity > 0) __builtin_memcpy(larger, data, capacity);
    free(data);
    data = larger;
    capacity = grown;
    return true;
  }
};

}  // namespace kiln::runtime
