#pragma once

#include "import/common/imported.h"
#include "import/tensorflow/graph_def.h"

namespace kiln::tensorflow {

/// Translates the part of the model that the options ask for. Nothing outside that part can block it.
Imported import_model(const Model& model, const ImportOptions& options);

}  // namespace kiln::tensorflow
