#pragma once

#include <set>
#include <string>

#include "support/bytes.h"

// What a TFLite file holds, before any of it is lowered.

namespace kiln::tflite {

/// As `Source::op` spells them.
std::set<std::string> custom_operator_names(const Bytes& content);

/// The model in MLIR's generic syntax, with the names of the `tfl` dialect: a function for each subgraph, and an
/// operator on each line, whose location is the name of its first result.
std::string list_as_mlir(const Bytes& content, bool elide_constants);

}  // namespace kiln::tflite
