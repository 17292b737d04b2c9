#pragma once

#include "ir/builder.h"

namespace kiln {

/// The numbers from `start` up to `limit` in steps of `step`, which are scalars of one type. It is an error, now or at
/// run time, if the steps lead away from the limit. A range of extents keeps its length and its elements known.
Value range(Builder& b, Value start, Value limit, Value step);

/// `count` numbers from `start` on.
Value progression(Builder& b, Value start, Value step, Dim count);

}  // namespace kiln
