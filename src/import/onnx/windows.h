// Convolutions and pools in ONNX's layout, [batch, channels, spatial axes...]. The lists of a `WindowAttrs` here have
// an entry for each spatial axis. An integer convolution takes its zero points from the window, and gives int32.
#pragma once

#include "import/onnx/operation.h"

namespace kiln::onnx {

Value to_channels_last(Builder& b, Value x);
Value to_channels_first(Builder& b, Value x);
/// The extents after the first two. Throws if there are none.
Shape spatial_extents(const Builder& b, Value x);
/// A scalar, or a vector with an entry for each channel, shaped to broadcast against `x`.
Value along_channels(Builder& b, Value vector, Value x);

/// Reads strides, dilations, pads and auto_pad, for a window of `size` over those extents.
WindowAttrs read_window(Operation& op, const Shape& extents, Ints size);
/// Also reads kernel_shape and group. The filter is [out channels, in channels / groups, size...].
WindowAttrs read_convolution(Operation& op, Value x, Value filter);
/// Also reads output_padding and output_shape. The filter is [in channels, out channels / groups, size...].
WindowAttrs read_transposed_convolution(Operation& op, Value x, Value filter);

Value convolution(Builder& b, Value x, Value filter, const WindowAttrs& window);
Value transposed_convolution(Builder& b, Value x, Value filter, const WindowAttrs& window);

struct PoolWindow {
  WindowAttrs window;
  /// The part of the window's `pad_after` that the model states. The rest is there for ceil_mode.
  Shape stated_pad_after;
};

/// Reads what `read_window` does, and kernel_shape and ceil_mode.
PoolWindow read_pool(Operation& op, Value x);
/// `kind` is max_pool, sum_pool or avg_pool.
Value pooling(Builder& b, Op kind, Value x, const WindowAttrs& window);
/// AveragePool of floats, with all its attributes.
Value average_pooling(Operation& op, Value x);

}  // namespace kiln::onnx
