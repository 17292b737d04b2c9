// Binary heaps in the caller's memory. `before(a, b)` says whether a belongs nearer the root than b.
#pragma once

#include <stdint.h>

namespace kiln::runtime {

/// Restores the order after the item at `place` has changed so that it may belong further from the root.
template <class Item, class Before>
void sift_down(Item* heap, int64_t size, int64_t place, const Before& before) {
  const Item item = heap[place];
  for (int64_t child = 2 * place + 1; child < size; place = child, child = 2 * place + 1) {
    if (child + 1 < size && before(heap[child + 1], heap[child])) ++child;
    if (!before(heap[child], item)) break;
    heap[place] = heap[child];
  }
  heap[place] = item;
}

template <class Item, class Before>
void make_heap(Item* heap, int64_t size, const Before& before) {
  for (int64_t place = size / 2 - 1; place >= 0; --place) sift_down(heap, size, place, before);
}

/// Moves the root to `heap[size - 1]`, and leaves a heap in front of it.
template <class Item, class Before>
void pop_heap(Item* heap, int64_t size, const Before& before) {
  const Item root = heap[0];
  heap[0] = heap[size - 1];
  sift_down(heap, size - 1, 0, before);
  heap[size - 1] = root;
}

}  // namespace kiln::runtime
