// What the partitioner needs to know of a back end.
#pragma once

#include "codegen/descriptor.h"
#include "offload/scene.h"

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

/// What a back end runs as one step, where it says so.
struct OffloadedLayer {
  Provenance nodes;
  int64_t operations = 0;
};

struct Described {
  /// From which the library builds the partition. Its operands will be the outputs and then the inputs.
  Bytes bytes;
  std::vector<OffloadedLayer> layers{};
  std::string listing{};  ///< Its code, for people.
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// As `--offload` spells it, with its settings.
  virtual std::string spelling() const { return std::string(name()); }
  virtual codegen::BackendLink link() const = 0;
  /// Throws for a target on which the back end does not exist.
  virtual void require_target(const Target& target) const = 0;

  /// The largest pattern that ends in `last`, if the back end takes one.
  virtual std::optional<Pattern> match(const Scene& scene, const Node& last) const = 0;
  /// Why a node is in no pattern. Empty if the back end takes nothing of its kind.
  virtual std::string why_left(const Scene& scene, const Node& node) const = 0;
  /// Whether the partition is worth its copies. If not, its nodes stay as they were.
  virtual bool repays(const Scene& /*scene*/, const Partition& /*partition*/) const { return true; }
  virtual Described describe(const Scene& scene, const Partition& partition) const = 0;
};

}  // namespace kiln
