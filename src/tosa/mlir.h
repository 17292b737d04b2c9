#pragma once

#include <functional>

#include "tosa/graph.h"

namespace kiln::tosa {

struct MlirOptions {
  /// Leaves out the values of constants that have more than 16 of them.
  bool elide_constants = false;
  /// If set, gives the name that an operator's `loc(...)` holds: any text, or none for an unknown location.
  std::function<std::string(const Provenance&)> location{};
};

/// A module in MLIR's TOSA dialect, as LLVM 22 reads it, with the function `main`. The graph must be well formed, but
/// need not be valid; a stand-in is written as an operator of no dialect.
std::string write_mlir(const Graph& graph, const MlirOptions& options = {});

}  // namespace kiln::tosa
