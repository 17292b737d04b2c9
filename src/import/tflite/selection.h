#pragma once

#include "import/common/imported.h"
#include "import/tflite/model.h"

namespace kiln::tflite {

struct SelectedTensor {
  int index;
  Port port;
  Ints extents;  ///< Of an input: the user's shape, or else the stored one.
};

/// The part of a model that the import options ask for.
struct Selection {
  const Subgraph& subgraph;
  std::string name;
  std::vector<SelectedTensor> inputs{};
  std::vector<SelectedTensor> outputs{};
  /// What the outputs need, each after the operators that make its inputs.
  std::vector<int> operators{};
};

Selection select(const Model& model, const ImportOptions& options);

/// The operators that a whole subgraph needs, in the order of `Selection::operators`.
std::vector<int> order_operators(const Subgraph& subgraph);

Source source_of(const Subgraph& subgraph, int operator_index);

}  // namespace kiln::tflite
