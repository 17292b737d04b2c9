#pragma once

#include "import/tensorflow/body.h"

namespace kiln::tensorflow {

/// Which nodes of a graph declare the same variable, and what each is first given.
class VariableIndex {
 public:
  VariableIndex(const Model& model, const Body& whole);

  /// Nodes that have the same shared name are one variable. This gives the one that stands for them all.
  const NodeDef& owner_of(const NodeDef& node) const;
  /// The tensor that the graph assigns to a variable when it is loaded or initialised.
  std::optional<Edge> initial_value_of(const NodeDef& owner) const;

 private:
  void find_initial_values(const Body& whole);

  const Model& model_;
  std::map<std::pair<std::string, std::string>, const NodeDef*> owners_;  // By container and shared name.
  std::map<const NodeDef*, Edge> initial_values_;
};

bool is_variable(const NodeDef& node);

/// Whether the step is the assignment that TensorFlow makes along with a variable, to give it its first value.
bool is_initializer(const Body& body, const Step& step);

}  // namespace kiln::tensorflow
