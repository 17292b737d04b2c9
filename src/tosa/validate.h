#pragma once

#include "tosa/device.h"
#include "tosa/graph.h"

namespace kiln::tosa {

struct Fault {
  enum class Kind : uint8_t {
    invalid,  ///< No device accepts it: the graph is malformed, or breaks one of the specification's conditions.
    type,     ///< No profile or extension has the operator for these types.
    profile,  ///< This kind and those below are what the given device lacks.
    extension,
    level,
  };

  Kind kind;
  Provenance provenance;  ///< Empty if it concerns the graph as a whole.
  /// Names the TOSA operator: "MAX_POOL2D has a kernel of 9000, and level 8K allows 8192".
  std::string reason;
  std::string remedy;
};

/// "invalid", "type", "profile", "extension", "level".
std::string_view name_of(Fault::Kind kind);

struct Validation {
  /// In the graph's order. Operators of the same provenance do not repeat a fault.
  std::vector<Fault> faults{};
  /// The least that runs the graph. Where either profile will do, it is one that the given device has.
  Device needs{};
};

/// Checks any graph, however malformed, against TOSA 1.0 and `device`. Stand-ins are skipped. Without a fault of the
/// kinds `invalid` and `type`, every index, shape, attribute and constant is as the specification demands.
Validation validate(const Graph& graph, const Device& device = {});

}  // namespace kiln::tosa
