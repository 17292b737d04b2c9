// Windows of more or fewer than the two axes that the IR's operators slide along.
#pragma once

#include "ir/builder.h"

namespace kiln {

// The IR's conv, conv_transpose and pools on [batch, any number of axes..., channels]. The window's lists have an entry
// for each of those axes, and a transposed convolution may have groups too.
Value convolve(Builder& b, Value x, Value filter, const WindowAttrs& window);
Value convolve_transposed(Builder& b, Value x, Value filter, const WindowAttrs& window);
Value pool(Builder& b, Op kind, Value x, const WindowAttrs& window);

/// A window over [batch, depth, height, width, channels]. Both lists have three entries.
struct VolumeWindow {
  Ints strides;
  Ints dilations;
  bool pads_same;
  int64_t groups = 1;  ///< Only `convolve_volume` can have more.
};

/// The filter is [out channels, depth, height, width, in channels].
Value convolve_volume(Builder& b, Value volume, Value filter, const VolumeWindow& window);

/// The transpose of the convolution from a volume of `size` (depth, height, width) to `volume`. The filter is as for
/// `convolve_volume`.
Value convolve_volume_transposed(Builder& b, Value volume, Value filter, const VolumeWindow& window, const Shape& size);

/// `kind` is max_pool or avg_pool.
Value pool_volume(Builder& b, Op kind, Value volume, const Ints& size, const VolumeWindow& window);

/// Folds each window with the elementwise operator `combiner`. The lists have an entry for each axis, and nothing is
/// padded.
Value fold_windows(Builder& b, Op combiner, Value x, const Ints& size, const Ints& strides, const Ints& dilations);

}  // namespace kiln
