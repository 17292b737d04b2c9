// Scatters and running sums as the frameworks have them, in terms of the IR's routines.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// `indices` is [..., depth], and names parts of `data` by their first `depth` coordinates. `updates` has the
/// leading axes of the indices, and then those of a part. A coordinate outside its axis fails the run.
Value scatter_nd(Builder& b, Value data, Value indices, Value updates, Update update);

/// Folds the parts of `data` that have the same id, starting from `initial`. The ids' shape is the start of the
/// data's. A part with a negative id is left out, and an id of `count` or more fails the run.
Value reduce_segments(Builder& b, Value data, Value ids, Dim count, Update update, double initial);

/// An exclusive sum leaves its own element out.
Value cumulative_sum(Builder& b, Value x, int64_t axis, bool exclusive, bool reverse);

}  // namespace kiln
