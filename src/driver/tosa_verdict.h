#pragma once

#include "driver/pipeline.h"
#include "tosa/device.h"
#include "tosa/legalize.h"

namespace kiln {

/// One reason why a model is not TOSA for a device.
struct TosaProblem {
  std::optional<int64_t> source;  ///< An index into `Module::sources`; none if it concerns the whole model.
  /// "custom", "import", "inexpressible", or the kind of the validator's fault.
  std::string kind;
  std::string reason;
  std::string remedy;
};

/// What legalising and validating found out about a model.
struct TosaVerdict {
  std::vector<tosa::Graph> graphs{};  ///< One for each entry function.
  std::vector<TosaProblem> problems{};
  std::vector<tosa::Inexactness> inexact{};
  std::vector<std::string> notes{};
  /// Sources that could not be looked at, for want of the result of one that did not import.
  std::set<int64_t> unexamined{};
  /// With problems, it is what the rest of the model needs.
  tosa::Device needs{{}, {}};
};

/// It does not matter whether the model compiles. Throws only if the model is malformed.
TosaVerdict judge_tosa(Compilation& compilation, const tosa::Device& device);

}  // namespace kiln
