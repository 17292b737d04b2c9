// Reductions and orderings beyond the IR's own. Axes ascend, may be none, and stay in the result with extent 1.
#pragma once

#include "ir/builder.h"

namespace kiln {

template <Op Kind>
Value fold(Builder& b, Value x, const Ints& axes) {
  return axes.empty() ? x : b.reduce(Kind, x, axes);
}

/// That of integers is truncated.
Value mean(Builder& b, Value x, const Ints& axes);
Value euclidean_norm(Builder& b, Value x, const Ints& axes);
/// log(sum(exp(x))) of floats, without overflow.
Value log_sum_exp(Builder& b, Value x, const Ints& axes);

/// Unlike the IR's own, it keeps the digits of a result near 0.
Value precise_log_softmax(Builder& b, Value x, const Ints& axes);

/// The int32 positions of the `count` smallest numbers along the last axis. Equal ones keep their order, and NaN
/// counts as infinity.
Value smallest_first(Builder& b, Value x, Dim count);

}  // namespace kiln
