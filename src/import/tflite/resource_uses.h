// Which operators touch which resource variables, as far as that can be told before they are lowered.
#pragma once

#include <set>

#include "import/tflite/model.h"

namespace kiln::tflite {

using ResourceNames = std::set<std::string>;

/// The name by which all subgraphs know the variable of a VAR_HANDLE with these options.
std::string resource_name(Options& options);

/// By operator: the variables that it, or a subgraph that it calls, may read or assign. The empty name stands for
/// those whose handles are inputs of the subgraph.
std::vector<ResourceNames> find_resource_uses(const Model& model, const Subgraph& subgraph);

}  // namespace kiln::tflite
