#pragma once

#include "support/integers.h"

namespace kiln {

/// Entry i is `list[positions[i]]`.
template <class List>
List permuted(const List& list, const Ints& positions) {
  List result;
  for (const int64_t position : positions) result.push_back(list[position]);
  return result;
}

inline Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

}  // namespace kiln
