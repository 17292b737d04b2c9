#pragma once

#include <map>

#include "ir/graph.h"

namespace kiln {

/// While it exists, limits how many nodes this thread visits to work operands out; the rest is left to the run. An
/// importer starts afresh for each operand, and so would follow a long chain once for each of its links.
class SymbolicBudget {
 public:
  SymbolicBudget();
  SymbolicBudget(const SymbolicBudget&) = delete;
  SymbolicBudget& operator=(const SymbolicBudget&) = delete;
  ~SymbolicBudget();

  /// For a search that has made `visits` so far. A short one is always allowed, even when the budget is spent.
  static bool try_to_visit(size_t visits);
  /// The same for a search through the graph's types, whose next one takes this many comparisons.
  static bool try_to_compare(size_t visits, size_t comparisons);

 private:
  int64_t remaining_ = int64_t{1} << 22;
  int64_t remaining_comparisons_ = int64_t{1} << 28;
  SymbolicBudget* outer_;
};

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
  size_t visits_ = 0;
  /// Extents in the graph that would be negative for some values of the symbols. Found on first use.
  mutable std::optional<Shape> guarded_extents_;
};

}  // namespace kiln
