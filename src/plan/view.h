#pragma once

#include <optional>
#include <span>

#include "ir/dtype.h"
#include "support/integers.h"

namespace kiln {

/// A strided array within one of the plan's buffers. Offsets and strides count elements.
struct View {
  int buffer = -1;
  DType dtype = DType::f32;
  Ints extents{};
  Ints strides{};
  int64_t offset = 0;

  int64_t rank() const { return std::ssize(extents); }
  bool empty() const { return product(extents) == 0; }

  /// `size` positions from `start` along one axis.
  View sliced(int64_t axis, int64_t start, int64_t size, int64_t step = 1) const;
  /// Result axis i is this view's axis `axes[i]`.
  View transposed(const Ints& axes) const;
  /// Repeats along the axes of extent 1.
  View broadcast(const Ints& to) const;
  /// Turns `axis` into two, the second of extent `inner`.
  View split(int64_t axis, int64_t inner) const;
  /// Adds an axis before `axis`.
  View with_axis(int64_t axis, int64_t extent = 1, int64_t stride = 0) const;
  /// The first position along `axis`, without that axis.
  View without_axis(int64_t axis) const;
  /// The same elements in the same order under other extents, if strides can express that.
  std::optional<View> reshaped(const Ints& to) const;

  /// Whether both name the same element at every index.
  bool same_elements(const View& other) const;
};

/// Among axes [first, last) of views with equal extents: drops those of extent 1, and merges neighbours that
/// every view steps through evenly. Returns how many axes are left of that range.
int64_t coalesce(std::span<View> views, int64_t first, int64_t last);

/// Copies each element of `from`, a view of `source`, to its place in `to`, a view of `destination`.
void copy_elements(const std::byte* source, const View& from, std::byte* destination, const View& to);

}  // namespace kiln
