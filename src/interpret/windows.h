#pragma once

#include <optional>

#include "ir/graph.h"

namespace kiln {

/// The input position that tap `tap` of output position `position` reads along `axis`, unless it is padding.
inline std::optional<int64_t> window_source(const Node& node, int axis, int64_t position, int64_t tap, int64_t extent) {
  const auto& window = node.attrs<WindowAttrs>();
  const int64_t reach = tap * window.dilations[axis] - window.pad_before[axis].constant();
  int64_t source = position * window.strides[axis] + reach;
  if (node.op == Op::conv_transpose) {
    if ((position - reach) % window.strides[axis] != 0) return std::nullopt;
    source = (position - reach) / window.strides[axis];
  }
  return source >= 0 && source < extent ? std::optional(source) : std::nullopt;
}

/// Calls `visit(tap, pixel)` for each tap of the window at `output` = (batch, y, x, ...) that meets the image.
/// Both numbers are row-major: `tap` within the window and `pixel` within the batch of images.
template <class Visit>
void for_each_tap(const Node& node, const Ints& image, const Ints& output, const Visit& visit) {
  const Ints& size = node.attrs<WindowAttrs>().size;
  for (int64_t tap_y = 0; tap_y < size[0]; ++tap_y) {
    const std::optional<int64_t> y = window_source(node, 0, output[1], tap_y, image[1]);
    if (!y) continue;
    for (int64_t tap_x = 0; tap_x < size[1]; ++tap_x) {
      const std::optional<int64_t> x = window_source(node, 1, output[2], tap_x, image[2]);
      if (x) visit(tap_y * size[1] + tap_x, (output[0] * image[1] + *y) * image[2] + *x);
    }
  }
}

}  // namespace kiln
