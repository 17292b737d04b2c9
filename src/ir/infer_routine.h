// What ops.h leaves unsaid about the routines:
// - `top_k` ranks NaN above every number.
// - `scatter` fails on an index outside the rows, as `gather` does.
// - `suppress_boxes` takes two opposite corners for a box. It repeatedly keeps the box of the highest score above
//   the score limit, the first among equals, and drops those whose intersection over union with it reaches the
//   overlap limit. With a positive sigma, the other scores shrink by exp(-overlap^2 / (2 sigma)). Unused slots are 0.
// - The last operand of `custom` is a constant, float64 [inputs + results, 2]: the scale and the zero point that the
//   function is told for each of the other operands and each result.
#pragma once

#include <span>

#include "ir/graph.h"

namespace kiln {

/// `infer_types` for the operators of Family::routine.
std::vector<Type> infer_routine(const Node& node, std::span<const Type> operands);

/// A C identifier that is not Tensorkiln's own.
bool is_custom_function_name(std::string_view name);

}  // namespace kiln
