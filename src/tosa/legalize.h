#pragma once

#include <set>

#include "ir/module.h"
#include "tosa/graph.h"

namespace kiln::tosa {

/// Something that TOSA 1.0 cannot express.
struct Obstacle {
  Provenance provenance;  ///< Empty if it concerns the model as a whole, such as the type of an input.
  std::string reason;     ///< With its remedy.
};

/// An operator whose integer results may differ from the source framework's.
struct Inexactness {
  Provenance provenance;
  int64_t steps;  ///< The most by which they do, for equal operands.
  std::string reason;
};

struct Legalized {
  /// With obstacles it holds stand-ins, and describes the rest of the model.
  Graph graph;
  std::vector<Obstacle> obstacles{};
  std::vector<Inexactness> inexact{};
  /// How the graph's interface differs from the model's, as with an int64 output that becomes int32.
  std::vector<std::string> notes{};
};

/// Translates the module's first function, as an importer left it. `missing` are the sources that the importer put
/// stand-ins for: they get no obstacle of their own. The result still has to be validated.
///
/// TOSA's integers have no sign of their own. An unsigned input or output keeps its bits, and meets only a RESCALE
/// that says so.
Legalized legalize(const Module& module, const std::set<int64_t>& missing = {});

}  // namespace kiln::tosa
