#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "kernel/kernel.h"

namespace kiln {

/// A strided array within one of the plan's buffers. Offsets and strides count elements.
struct View {
  int buffer = -1;
  DType dtype = DType::f32;
  Shape extents{};
  Shape strides{};
  Dim offset = 0;

  int64_t rank() const { return std::ssize(extents); }
  /// Whether it is known to have no elements.
  bool empty() const { return std::ranges::count(extents, Dim(0)) > 0; }
  bool is_static() const { return kiln::is_static(extents) && kiln::is_static(strides) && offset.is_constant(); }
  /// Whether the elements follow each other in row-major order.
  bool is_dense() const;

  /// `size` positions from `start` along one axis.
  View sliced(int64_t axis, Dim start, Dim size, int64_t step = 1) const;
  /// Result axis i is this view's axis `axes[i]`.
  View transposed(const Ints& axes) const;
  /// Repeats along the axes whose extent is 1, or turns out to be.
  View broadcast(const Shape& to) const;
  /// Turns `axis` into two, the second of extent `inner`.
  View split(int64_t axis, Dim inner) const;
  /// Adds an axis before `axis`.
  View with_axis(int64_t axis, Dim extent = 1, Dim stride = 0) const;
  /// The first position along `axis`, without that axis.
  View without_axis(int64_t axis) const;
  /// The same elements in the same order under other extents, if strides can express that.
  std::optional<View> reshaped(const Shape& to) const;

  /// Whether both name the same element at every index.
  bool same_elements(const View& other) const;
};

/// Among axes [first, last) of views with equal extents: drops those of extent 1, and merges neighbours that
/// every view steps through evenly. Returns how many axes are left of that range.
int64_t coalesce(std::span<View> views, int64_t first, int64_t last);

/// Copies each element of `from`, a view of `source`, to its place in `to`, a view of `destination`. Both are static.
void copy_elements(const std::byte* source, const View& from, std::byte* destination, const View& to);

}  // namespace kiln
