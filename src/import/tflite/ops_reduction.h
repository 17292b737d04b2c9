#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

/// What a reducing operator's second input and options say.
struct ReducedAxes {
  explicit ReducedAxes(Operator& lowered);

  /// Takes the results in any shape.
  void set_output(Value results) const { op.set_output(op.reshape(results, kept_shape)); }

  Operator& op;
  Ints axes;
  Dim count = 1;  ///< Of the elements that make one result.
  Shape kept_shape;
};

}  // namespace kiln::tflite
