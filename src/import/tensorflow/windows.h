// The attributes that convolutions and pools share.
#pragma once

#include "import/common/volumes.h"
#include "import/tensorflow/operation.h"

namespace kiln::tensorflow {

/// Where the channels of a node's tensors are. The IR has them last.
class Layout {
 public:
  /// Reads `data_format`.
  explicit Layout(Operation& op);

  Value to_channels_last(Value x) const;
  Value from_channels_last(Value x) const;
  /// A list with an entry for each axis, reordered as `to_channels_last` does.
  Shape channels_last(Shape entries) const;
  /// The entries for the `count` spatial axes. Those for the batch and the channels must be 1.
  Ints spatial(const Ints& entries, int64_t count, std::string_view role) const;

 private:
  Operation& op_;
  bool channels_first_;
};

/// Reads the padding of a window over `image`, whose channels are last.
void read_padding(Operation& op, const Layout& layout, WindowAttrs& window, const Shape& image);

/// Reads a window's strides, its dilations from the attribute so named, and its padding.
WindowAttrs read_window(Operation& op, const Layout& layout, Ints size, const Shape& image,
                        std::string_view dilations = "dilations");

VolumeWindow read_volume_window(Operation& op, const Layout& layout);

}  // namespace kiln::tensorflow
