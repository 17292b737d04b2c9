// Reads TensorFlow's files without TensorFlow.
#pragma once

#include "import/tensorflow/graph_def.h"
#include "support/files.h"

namespace kiln::tensorflow {

/// Whether `content` starts as a GraphDef, a MetaGraphDef or a SavedModel does, in binary or as text.
bool is_model(const Bytes& content);

/// `path` is the file that `content` came from, beside which a checkpoint is looked for. It may be empty.
/// Of a SavedModel's graphs, the one tagged for serving is taken. Weights stay views of the files where they can.
Model read_model(const Bytes& content, const Path& path);

}  // namespace kiln::tensorflow
