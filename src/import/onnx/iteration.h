// The one kind of loop that Loop, Scan and SequenceMap come down to.
#pragma once

#include <functional>

#include "import/onnx/translator.h"

namespace kiln::onnx {

struct PassResults {
  Items carried{};
  Items stacked{};                 ///< Tensors, which the loop gathers along a new first axis.
  std::optional<Value> goes_on{};  ///< A boolean scalar. Without one, there is always another pass.
};

struct Iteration {
  std::optional<Value> limit;    ///< The most passes, as an int64 scalar.
  std::optional<Value> goes_on;  ///< Whether there is a first pass.
  Items carried;
  Items fixed;
  /// Emits one pass with the builder given. It may be called any number of times. `index` is an int64 scalar.
  std::function<PassResults(Builder& b, Value index, const Items& carried, const Items& fixed)> pass;
};

/// The last carried items, and then the stacked tensors. Gives no items if there is a blocker within.
Items iterate(Builder& b, Translator& translator, const Iteration& iteration);

}  // namespace kiln::onnx
