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
  /// A float that is cast to an integer before any contraction reads it, so that its last bit can decide a result.
  std::vector<bool> decides_integer;
};

}  // namespace kiln
