// A summary's launches in the user's terms.
#pragma once

#include "support/json.h"

namespace kiln {

/// Neighbouring launches that serve the same source nodes are one layer. Each has those "nodes", the indices of its
/// "launches" and their "flops". A partition also has "layers", each with "nodes" and "flops".
Json layers_of(const Json& summary);

/// For a row of a table.
struct LayerNames {
  std::string node;
  std::string operators;
  std::string result;
};

LayerNames name_layer(const Json& nodes);

}  // namespace kiln
