#pragma once

#include "import/common/imported.h"
#include "import/tensorflow/handlers.h"
#include "import/tensorflow/variables.h"

namespace kiln::tensorflow {

/// Turns the steps of sorted bodies into IR. A step that is not supported does not stop it: its results are Missing.
class Translator {
 public:
  /// `whole` is the model's linked graph. `level` counts the translators that wait for this one.
  Translator(const Model& model, const Body& whole, int level = 0) : model_(model), whole_(whole), level_(level) {}

  /// Whether blocked steps get stand-ins for their results. With those, the IR must not run.
  bool uses_stand_ins = false;
  /// Whether checks on what cannot be computed are dropped, as they are in front of a cut.
  bool drops_missing_checks = false;

  /// Whether loops are unrolled wherever the number of passes is known, and not only if it is 0 or 1.
  bool unrolls_loops = false;

  const Model& model() const { return model_; }
  const Body& whole() const { return whole_; }
  Variables& variables() { return variables_; }
  Demands& demands() { return demands_; }

  /// The body's results, of which only the wanted ones are computed. The body must outlive the translator.
  Items run(Builder& b, const Body& body, const Items& arguments, const Ports& wanted);
  /// All results of a body that is part of the main graph, whose tensors give their names to the values.
  Items run_outermost(Builder& b, const Body& body, const Items& arguments);
  /// For a branch or loop that cannot be emitted: finds what else blocks its bodies, and gives Missing results.
  Items run_blind(Site& site, Causes causes);
  /// The items with the values of TensorFlow 1's variables in place of those.
  Items read_references(Builder& b, Items items);
  /// A tensor of the whole graph, if it follows from constants and from the first values of variables.
  std::optional<Tensor> evaluate(Edge edge) const;

  /// Notes why a step cannot be compiled.
  Causes block(const Step& step, const std::string& reason);
  /// Whether the step's own translation, rather than that of its inputs, is among the `blocked` sources.
  bool is_behind(const Step& step, const std::set<int64_t>& blocked) const;
  /// What blocks effects, and so the model, since the last time that this was asked.
  Causes take_blocked_effects() { return std::exchange(blocked_effects_, {}); }
  const std::vector<Source>& sources() const { return sources_; }
  const std::string& reason(int64_t source) const { return reasons_.at(source); }

 private:
  int64_t source_number(const Step& step);
  Items translate(Builder& b, const Step& step, const Task& task, Items inputs);
  Items translate_operation(Site& site);
  Items translate_plain(Site& site);
  /// The results of an operation that is blocked, or whose inputs are.
  Items skip(Site& site, const Causes& own);

  const Model& model_;
  const Body& whole_;
  int level_;
  Variables variables_{*this};
  Demands demands_;
  std::vector<Source> sources_;
  std::map<std::pair<const NodeDef*, std::string>, int64_t> source_numbers_;
  std::map<int64_t, std::string> reasons_;
  Causes blocked_effects_;
  Causes blind_;  // Why it is not known whether the current steps run at all.
  size_t step_count_ = 0;
  const Body* outermost_ = nullptr;
};

/// What one tensor of the whole graph depends on, sorted, with that tensor as its result.
Body upstream_of(const Body& whole, Edge edge);

}  // namespace kiln::tensorflow
