#include "import/tensorflow/windows.h"

#include <algorithm>

#include "import/common/geometry.h"
#include "support/text.h"

namespace kiln::tensorflow {

Layout::Layout(Operation& op)
    : op_(op), channels_first_(op.attributes.choice("data_format", {"NHWC", "NDHWC", "NCHW", "NCDHW"}) >= 2) {}

Value Layout::to_channels_last(Value x) const {
  return op_.transpose(x, to_extents(channels_last(to_shape(iota(op_.rank(x))))));
}

Value Layout::from_channels_last(Value x) const {
  Ints order = iota(op_.rank(x));
  if (channels_first_ && order.size() > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return op_.transpose(x, order);
}

Shape Layout::channels_last(Shape entries) const {
  if (channels_first_ && entries.size() > 2) std::rotate(entries.begin() + 1, entries.begin() + 2, entries.end());
  return entries;
}

Ints Layout::spatial(const Ints& entries, int64_t count, std::string_view role) const {
  require(std::ssize(entries) == count + 2, "its {} must be {} numbers, not {}", role, count + 2, to_string(entries));
  const Ints ordered = to_extents(channels_last(to_shape(entries)));
  if (ordered.front() != 1 || ordered.back() != 1) {
    unsupported("its {} {} are not 1 for the batch and the channels; reshape the tensor so that the window is spatial",
                role, to_string(entries));
  }
  require(std::ranges::min(ordered) > 0, "its {} must be positive, not {}", role, to_string(entries));
  return {ordered.begin() + 1, ordered.end() - 1};
}

void read_padding(Operation& op, const Layout& layout, WindowAttrs& window, const Shape& image) {
  enum Padding : uint8_t { valid, same, listed };
  const size_t padding = op.attributes.choice("padding", {"VALID", "SAME", "EXPLICIT"});
  const Ints amounts = op.attributes.integers("explicit_paddings", Ints{});
  require(amounts.size() == (padding == listed ? 8 : 0), "its explicit_paddings {} do not fit its padding",
          to_string(amounts));
  if (padding == same) pad_same(window, image);
  if (padding != listed) return;
  const auto side = [&](int end) {
    const Shape all = layout.channels_last({amounts[end], amounts[2 + end], amounts[4 + end], amounts[6 + end]});
    require(all[0] == 0 && all[3] == 0, "its explicit_paddings {} pad the batch or the channels", to_string(amounts));
    return Shape{all[1], all[2]};
  };
  window.pad_before = side(0);
  window.pad_after = side(1);
}

WindowAttrs read_window(Operation& op, const Layout& layout, Ints size, const Shape& image,
                        std::string_view dilations) {
  WindowAttrs window{std::move(size), layout.spatial(op.attributes.integers("strides"), 2, "strides"),
                     layout.spatial(op.attributes.integers(dilations, Ints(4, 1)), 2, dilations)};
  read_padding(op, layout, window, image);
  return window;
}

VolumeWindow read_volume_window(Operation& op, const Layout& layout) {
  return {layout.spatial(op.attributes.integers("strides"), 3, "strides"),
          layout.spatial(op.attributes.integers("dilations", Ints(5, 1)), 3, "dilations"),
          op.attributes.choice("padding", {"VALID", "SAME"}) == 1};
}

}  // namespace kiln::tensorflow
