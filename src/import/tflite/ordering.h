// Which operators of a subgraph are needed, and in what order.
#pragma once

#include "import/tflite/model.h"
#include "ir/module.h"

namespace kiln::tflite {

/// The tensors between which a subgraph is wanted.
struct Cut {
  std::vector<int> inputs;
  std::vector<int> outputs;
  bool is_whole = true;  ///< Operators are then also kept for their effects alone.
};

/// What the outputs need, each after the operators that make its inputs.
std::vector<int> order_operators(const Model& model, const Subgraph& subgraph, const Cut& cut);

Source source_of(const Subgraph& subgraph, int operator_index);

}  // namespace kiln::tflite
