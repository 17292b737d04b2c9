#pragma once

#include <functional>

#include "import/onnx/translator.h"

namespace kiln::onnx {

/// Emits one branch with the builder given. It may be called several times.
using Branch = std::function<Items(Builder& b, const Items& arguments)>;

/// `condition` is a boolean scalar. If it is known, the other branch is not looked at. A branch that is invalid for the
/// arguments' shapes makes the run fail if it is chosen. Gives no items if there is a blocker within.
Items choose(Builder& b, Translator& translator, Value condition, const Items& arguments, const Branch& if_true,
             const Branch& if_false);

}  // namespace kiln::onnx
