#pragma once

#include "driver/tosa_verdict.h"
#include "support/json.h"

namespace kiln {

/// The `tosa` of a check's report; docs/tosa.md lists its keys.
Json describe_tosa(const TosaVerdict& verdict, const std::vector<Source>& sources, const tosa::Device& device);

/// The `tosa` of each of the report's operators.
std::vector<Json> describe_tosa_operators(const TosaVerdict& verdict, size_t source_count);

// These take the result of `describe_tosa`. Nodes that share an operator and a reason make one line.

/// "PRO-INT with EXT-DOUBLEROUND, at level 8K".
std::string format_tosa_needs(const Json& tosa);
std::vector<std::string> format_tosa_problems(const Json& tosa);
/// Inexact operators, and changes to the interface.
std::vector<std::string> format_tosa_warnings(const Json& tosa);

}  // namespace kiln
