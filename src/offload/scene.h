#pragma once

#include "ir/module.h"

namespace kiln {

/// A graph of primitives, and what back ends ask about its values. Each list goes by their ids.
struct Scene {
  Scene(const Graph& whole, const std::vector<Source>& operators);

  const Graph& graph;
  const std::vector<Source>& sources;
  std::vector<int> uses;
  /// A constant, or a static view of one. A partition holds its own copy of such a value.
  std::vector<bool> is_fixed;
  /// It leads to a cast to an integer with no contraction between, so a float's last bit here can decide a result.
  std::vector<bool> decides_integer;
};

}  // namespace kiln
