#pragma once

#include "ir/graph.h"

namespace kiln {

/// Cuts a graph into stages. Stage 0 knows the symbols from outside; each node that binds more starts the next.
class BindingOrder {
 public:
  explicit BindingOrder(const Graph& graph);

  size_t stage_count() const { return starts_.size() + 1; }
  /// The first stage that can work all of these out.
  size_t stage_of(const Shape& dims) const;
  /// The stage in which the value's node stands.
  size_t stage_at(Value value) const;

 private:
  std::map<std::string, size_t, std::less<>> stages_;
  std::vector<size_t> starts_;  // For each stage but the first, how many values are defined before it.
};

}  // namespace kiln
