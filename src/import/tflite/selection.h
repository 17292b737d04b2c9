#pragma once

#include "import/common/imported.h"
#include "import/tflite/model.h"

namespace kiln::tflite {

struct SelectedTensor {
  int index;
  Port port;
  Shape shape{};  ///< Of an input: the user's shape, or else the stored one. See `declare_input_shape`.
};

/// The part of a model that becomes one entry function.
struct Selection {
  const Subgraph& subgraph;
  std::string name;
  std::vector<SelectedTensor> inputs{};
  std::vector<SelectedTensor> outputs{};
  /// What the outputs need, each after the operators that make its inputs.
  std::vector<int> operators{};
};

/// One for each signature that the options ask for.
std::vector<Selection> select(const Model& model, const ImportOptions& options);

}  // namespace kiln::tflite
