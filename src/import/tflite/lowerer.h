#pragma once

#include "import/common/imported.h"
#include "import/tflite/operator.h"

namespace kiln::tflite {

/// Lowers the operators of a model's subgraphs, and records their sources and blockers.
class Lowerer {
 public:
  Lowerer(const Model& model, const ImportOptions& options, Variables& variables, Imported& result)
      : model_(model), options_(options), variables_(variables), result_(result) {}

  const ImportOptions& options() const { return options_; }
  Variables& variables() { return variables_; }
  const Subgraph& subgraph(int64_t index) const;

  /// The tensors' inputs must be defined.
  void lower_operators(TensorValues& tensors, const std::vector<int>& order);

  /// Lowers a whole subgraph in place, on the arguments, and gives its results.
  Values call(const Builder& caller, int64_t index, const Values& arguments, Role role = Role::callee);

 private:
  void lower(const OperatorInfo& info, TensorValues& tensors);
  /// Records a blocker instead of throwing it. `doubtful` says, by tensor, whether it depends on a blocked operator.
  void lower_or_block(int index, TensorValues& tensors, std::vector<bool>& doubtful);
  int64_t source_number(const Subgraph& subgraph, int index);

  const Model& model_;
  const ImportOptions& options_;
  Variables& variables_;
  Imported& result_;
  std::vector<const Subgraph*> callers_;
  std::map<int64_t, std::vector<int>> orders_;
  // A loop's body may be lowered more than once, and a subgraph may have several callers.
  std::map<const OperatorInfo*, int64_t> sources_;
  std::set<int64_t> blocked_;
  size_t refusals_ = 0;
  size_t inlined_items_ = 0;
};

}  // namespace kiln::tflite
