#pragma once

#include "import/tensorflow/selection.h"

namespace kiln::tensorflow {

struct InputType {
  DType dtype;
  Shape shape;  ///< -1 where an extent is open.
  bool is_complex;
};

/// From what the user gives, what the file states, the nodes before a cut, and the nodes after it, in that order.
InputType find_input_type(const Model& model, const Body& whole, const SelectedTensor& input);

}  // namespace kiln::tensorflow
