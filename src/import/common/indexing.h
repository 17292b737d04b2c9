// Operators that compute positions or read through them, in terms of gather, select and reductions.
#pragma once

#include "ir/builder.h"

namespace kiln {

/// The int32 numbers 0 to count - 1, followed by `unit_axes` axes of extent 1.
Value positions(Builder& b, Dim count, int64_t unit_axes = 0);

/// The indices as int32. One outside [0, limit) makes the run fail.
Value checked_indices(Builder& b, Value indices, Dim limit);

/// The int32 position of the first extreme along `axis`, which is dropped. `reduction` is reduce_max or reduce_min.
/// NaNs are passed over; if there is nothing else, the position is 0.
Value arg_extreme(Builder& b, Op reduction, Value x, int64_t axis);

/// The last axis of `indices` holds coordinates along the leading axes of `data`. Each is checked against its axis.
Value gather_nd(Builder& b, Value data, Value indices);

/// `on` and `off` are scalars, and the result gains `axis`. An int32 index outside [0, depth) turns nothing on.
Value one_hot(Builder& b, Value indices, Dim depth, Value on, Value off, int64_t axis);

/// Reverses the first lengths[i] steps of sequence i. A length outside [0, steps] makes the run fail.
Value reverse_sequences(Builder& b, Value x, Value lengths, int64_t batch_axis, int64_t step_axis);

/// Replaces the main diagonal of each matrix in the last two axes.
Value with_diagonal(Builder& b, Value matrices, Value diagonal);

/// How many of the ascending `boundaries` each element is not below, as int32.
Value bucketize(Builder& b, Value x, Value boundaries);

/// `x` with `update` written at `starts`, which are first clamped so that all of it fits.
Value update_slice(Builder& b, Value x, Value update, Value starts);

}  // namespace kiln
