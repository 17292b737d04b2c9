// Data movement that the frameworks have as operators, in terms of the IR's views.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace kiln {

/// TensorFlow's STRIDED_SLICE. Bit i of a mask speaks of entry i of begin, end and strides, which may be negative.
struct StridedSlice {
  Shape begin;
  Shape end;
  Shape strides;
  uint32_t begin_mask = 0;
  uint32_t end_mask = 0;
  uint32_t ellipsis_mask = 0;
  uint32_t new_axis_mask = 0;
  uint32_t shrink_axis_mask = 0;
};

Value strided_slice(Builder& b, Value x, const StridedSlice& slice);

/// Python's x[begin:end:step] along one axis.
Value slice_axis(Builder& b, Value x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end, Dim step);

/// The part at an index that counts from the end if it is negative. The axis stays.
Value slice_at(Builder& b, Value x, int64_t axis, Dim index);

/// The other axes keep their order.
Value move_axis(Builder& b, Value x, int64_t from, int64_t to);

Value tile(Builder& b, Value x, const Shape& multiples);
Value stack(Builder& b, Values parts, int64_t axis);

/// `repeat_edge` is NumPy's "symmetric"; without it, "reflect".
Value mirror_pad(Builder& b, Value x, const Shape& before, const Shape& after, bool repeat_edge);

/// Puts `dilations[axis] - 1` copies of `filler` between neighbours.
Value dilate(Builder& b, Value x, const Shape& dilations, double filler);

/// A gather in which the first `batch_axes` axes of the data and of the indices go together.
Value gather_batches(Builder& b, Value data, Value indices, int64_t axis, int64_t batch_axes);

// Within the depth, the channels of one pixel lie side by side.
Value depth_to_space(Builder& b, Value image, int64_t block);
Value space_to_depth(Builder& b, Value image, int64_t block);

/// `block` has one entry for each axis after the batch that is cut up.
Value space_to_batch(Builder& b, Value x, const Shape& block);
/// Then crops those axes by `before` and `after`.
Value batch_to_space(Builder& b, Value x, const Shape& block, const Shape& before, const Shape& after);

}  // namespace kiln
