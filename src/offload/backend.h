// What the partitioner needs to know of a back end.
#pragma once

#include "codegen/descriptor.h"
#include "ir/graph.h"

namespace kiln {

/// Nodes that a back end runs as one. No other node reads any result of theirs but `last`'s.
struct Pattern {
  const Node* last;
  std::vector<const Node*> nodes;
  Values inputs;  ///< Those that the run computes. Constants go into the description.
};

/// Patterns that run in one call, each after those that it reads.
struct Partition {
  std::vector<Pattern> patterns;
  Values inputs;
  Values outputs;
};

/// A graph of primitives, and how often each of its values is used.
struct Scene {
  const Graph& graph;
  std::vector<int> uses = graph.use_counts();
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// As `--offload` spells it.
  virtual std::string_view name() const = 0;
  virtual codegen::Shim shim() const = 0;
  /// Throws for a target on which the back end does not exist.
  virtual void require_target(const Target& target) const = 0;

  /// The largest pattern that ends in `last`, if the back end takes one.
  virtual std::optional<Pattern> match(const Scene& scene, const Node& last) const = 0;
  /// Why a node is in no pattern. Empty if the back end takes nothing of its kind.
  virtual std::string why_left(const Scene& scene, const Node& node) const = 0;
  /// The bytes from which the shim builds the partition. Its operands will be the outputs and then the inputs.
  virtual Bytes describe(const Scene& scene, const Partition& partition) const = 0;
};

}  // namespace kiln
