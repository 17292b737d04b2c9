// Gathers and scatters in which an index gives one coordinate, and its own position gives the others.
//
// The indices' axes match the leading axes of the data, and but for `axis` are no longer than those. Any further axes
// of the data are taken whole. An index outside [0, extent) fails the run.
#pragma once

#include "ir/builder.h"

namespace kiln {

Value gather_along(Builder& b, Value data, Value indices, int64_t axis);
Value scatter_along(Builder& b, Value data, Value indices, Value updates, int64_t axis, Update update);

}  // namespace kiln
