#pragma once

#include "import/common/imported.h"
#include "import/tensorflow/body.h"

namespace kiln::tensorflow {

struct SelectedTensor {
  Edge edge;
  Port port;
  /// Whether it is left out if it turns out to be an input that nothing needs, or an output that is no tensor.
  bool is_optional = false;
  PartialShape stated{};         ///< What a signature says.
  std::optional<Shape> given{};  ///< What the user says.
};

/// The part of a model that the import options ask for.
struct Selection {
  std::string name;
  std::vector<SelectedTensor> inputs{};
  std::vector<SelectedTensor> outputs{};
};

/// One selection for each chosen signature. `whole` is the model's linked graph.
std::vector<Selection> select(const Model& model, const Body& whole, const ImportOptions& options);

/// The sorted steps between the selected tensors, whose inputs are its parameters.
Body selected_body(const Body& whole, const Selection& selection);

}  // namespace kiln::tensorflow
