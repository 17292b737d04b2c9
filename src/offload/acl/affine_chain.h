// Importers spell out quantised arithmetic step by step. Compute Library wants its scales and zero points back.
#pragma once

#include <limits>

#include "offload/backend.h"

namespace kiln::acl {

/// Nodes that compute clamp(scale * source + offset, low, high), up to rounding.
struct AffineChain {
  Value source;
  std::vector<const Node*> nodes{};
  double scale = 1;
  double offset = 0;
  double final_offset = 0;  ///< The part of `offset` that is added after all scaling and rounding.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// Goes back from `value`, which has one reader, for as long as each step is such a function with no other reader. An
/// 8-bit value ends the chain.
AffineChain trace_affine(const Scene& scene, Value value);

/// The one number of a constant whose elements are all the same.
std::optional<double> uniform_constant(const Graph& graph, Value value);

}  // namespace kiln::acl
