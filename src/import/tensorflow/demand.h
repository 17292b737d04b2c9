// Which steps, results and loop values matter. What does not is never looked at, so it cannot block a model.
#pragma once

#include "import/tensorflow/body.h"

namespace kiln::tensorflow {

/// What one step has to do.
struct Task {
  size_t step;
  Ports results;  ///< For a loop, all the values that it has to keep.
  Ports inputs;
};

/// What a sorted body has to do for some of its results, and for its effects.
struct Demand {
  std::vector<Task> tasks;  ///< In order.
  Ports parameters;
};

class Demands {
 public:
  /// The body must outlive this object.
  const Demand& of(const Body& body, const Ports& results);

 private:
  Task plan(const Step& step, size_t index, Ports results);
  bool has_effect(const Step& step);

  std::map<std::pair<const Body*, Ports>, Demand> known_;
};

/// Whether the loop's body hands the value at `position` on as it got it.
bool is_invariant(const Step& loop, int64_t position);

}  // namespace kiln::tensorflow
