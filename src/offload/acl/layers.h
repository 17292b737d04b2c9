// The patterns that Compute Library is given, and the conditions on each.
#pragma once

#include "offload/backend.h"
#include "shims/acl/description.h"

namespace kiln::acl {

struct Match {
  Pattern pattern;
  Layer layer;  ///< But for the numbers of its tensors: the pattern's inputs, and then the constants.
  std::vector<Tensor> constants{};
};

std::optional<Match> match_layer(const Scene& scene, const Node& last, bool with_constants);

/// See `Backend::why_left`.
std::string why_no_layer(const Graph& graph, const Node& node);

}  // namespace kiln::acl
