// Gives variables their saved values by following the graph's own restore operation, as TensorFlow's loader runs it.
// That serves TF1's savers and TF2's object graphs alike.
#pragma once

#include "import/tensorflow/graph_def.h"
#include "support/files.h"

namespace kiln::tensorflow {

/// For `Model::variables`. The checkpoint is opened only if something is restored from it. An empty prefix stands
/// for a model that came without its folder.
std::map<std::string, TensorValue, std::less<>> restore_variables(const GraphDef& graph, const std::string& restore_op,
                                                                  const Path& checkpoint_prefix);

}  // namespace kiln::tensorflow
