#pragma once

#include "import/common/imported.h"
#include "tosa/graph.h"

namespace kiln::tosa {

/// Translates a `.tosa` file. Its tensors' shapes are fixed: `options.shapes` can only fill in what the file leaves
/// open.
Imported import_model(const Bytes& content, const ImportOptions& options);

/// The part of the file that `import_model` translates, not yet validated. Its provenance refers to `sources`, which
/// become the same as that module's.
Graph read_selection(const Bytes& content, const ImportOptions& options, std::vector<Source>& sources);

}  // namespace kiln::tosa
