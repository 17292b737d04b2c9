#pragma once

#include <functional>

#include "ir/builder.h"

namespace kiln {

/// An associative function of two tensors, element by element.
using Combiner = std::function<Value(Builder&, Value, Value)>;

/// Folds each element with all those before it along an axis, or, in `reverse`, after it. An exclusive scan leaves the
/// element itself out, and starts with `identity`. For sums, `cumulative_sum` is quicker.
Value scan(Builder& b, Value x, int64_t axis, const Combiner& combine, double identity, bool exclusive, bool reverse);

}  // namespace kiln
