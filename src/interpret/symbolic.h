#pragma once

#include <map>

#include "ir/graph.h"

namespace kiln {

/// Follows the arithmetic that exporters do on shapes, with dimensions in place of numbers.
class SymbolicEvaluator {
 public:
  /// In row-major order. An element that only the run will know is empty.
  using Elements = std::vector<std::optional<Dim>>;

  explicit SymbolicEvaluator(const Graph& graph) : graph_(graph) {}

  /// Whether the type is a small array of int32, int64 or booleans.
  static bool follows(const Type& type);
  /// The value's type must be one that is followed.
  const Elements& elements(Value value);
  /// The elements, if the value's type is followed and all are known.
  std::optional<Shape> all_elements(Value value);

 private:
  bool at_most(Dim a, Dim b) const;
  std::optional<Dim> apply(Op op, Dim a, Dim b) const;
  Elements compute(const Node& node) const;
  Elements rearranged(const Node& node) const;
  Elements combined(const Node& node) const;
  Elements reduced(const Node& node) const;

  const Graph& graph_;
  std::map<Value, Elements> known_;
  /// Extents in the graph that would be negative for some values of the symbols. Found on first use.
  mutable std::optional<Shape> guarded_extents_;
};

}  // namespace kiln
