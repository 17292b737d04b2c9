#include "import/onnx/windows.h"

#include <algorithm>

#include "import/common/geometry.h"
#include "import/common/volumes.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

enum class AutoPad : uint8_t { stated, same_upper, same_lower, valid };

AutoPad read_auto_pad(Operation& op) {
  // Some exporters write the default as an empty text.
  if (op.attributes.text("auto_pad", "").empty()) return AutoPad::stated;
  return static_cast<AutoPad>(op.attributes.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

Ints read_list(Operation& op, std::string_view name, size_t count, int64_t lowest) {
  Ints list = op.attributes.integers(name, Ints{});
  if (list.empty()) list.assign(count, lowest);
  const auto is_valid = [&](int64_t value) { return value >= lowest && value <= INT32_MAX; };
  require(list.size() == count && std::ranges::all_of(list, is_valid),
          "its {} must be {} numbers of {} or more, not {}", name, count, lowest, to_string(list));
  return list;
}

/// With the padding that the attribute `pads` states.
WindowAttrs read_stated_window(Operation& op, size_t axes, Ints size) {
  require(size.size() == axes && std::ranges::min(size) > 0, "its window must have {} positive extents, not {}", axes,
          to_string(size));
  const Shape pads = to_shape(read_list(op, "pads", 2 * axes, 0));
  const auto middle = pads.begin() + std::ssize(size);
  return {std::move(size),
          read_list(op, "strides", axes, 1),
          read_list(op, "dilations", axes, 1),
          {pads.begin(), middle},
          {middle, pads.end()}};
}

void share_padding(WindowAttrs& window, int axis, Dim total, bool odd_cell_last) {
  const Dim half = floor_div(total, 2);
  window.pad_before[axis] = odd_cell_last ? half : total - half;
  window.pad_after[axis] = total - window.pad_before[axis];
}

Ints read_filter_size(Operation& op, Value x, Value filter) {
  require(op.rank(filter) == op.rank(x), "its filter {} and its input {} must have the same rank",
          to_string(op.shape(filter)), to_string(op.shape(x)));
  if (!is_static(op.shape(filter)))
    unsupported("its filter's shape {} is known only at run time; fix it with --shape", to_string(op.shape(filter)));
  Ints size = to_extents(spatial_extents(op, filter));
  require(op.attributes.integers("kernel_shape", size) == size, "its kernel_shape is not that of its filter {}",
          to_string(op.shape(filter)));
  return size;
}

int64_t read_groups(Operation& op, Value filter) {
  const int64_t groups = op.attributes.integer("group", 1);
  require(groups > 0 && op.shape(filter)[0].constant() % groups == 0, "its filter {} cannot have {} groups",
          to_string(op.shape(filter)), groups);
  return groups;
}

}  // namespace

Value to_channels_last(Builder& b, Value x) {
  Ints order = iota(b.rank(x));
  if (order.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return b.transpose(x, order);
}

Value to_channels_first(Builder& b, Value x) {
  Ints order = iota(b.rank(x));
  if (order.size() > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return b.transpose(x, order);
}

Shape spatial_extents(const Builder& b, Value x) {
  const Shape& shape = b.shape(x);
  require(shape.size() > 2, "it needs a batch, channels and at least one more axis, but is given {}", to_string(shape));
  return {shape.begin() + 2, shape.end()};
}

Value along_channels(Builder& b, Value vector, Value x) {
  Shape shape(b.rank(x), 1);
  shape.at(1) = element_count(b.shape(vector));
  return b.reshape(vector, shape);
}

WindowAttrs read_window(Operation& op, const Shape& extents, Ints size) {
  WindowAttrs window = read_stated_window(op, extents.size(), std::move(size));
  const AutoPad mode = read_auto_pad(op);
  for (int axis = 0; mode != AutoPad::stated && axis < std::ssize(extents); ++axis) {
    const Dim total =
        mode == AutoPad::valid ? 0 : same_padding(extents[axis], window_span(window, axis), window.strides[axis]);
    share_padding(window, axis, total, mode == AutoPad::same_upper);
  }
  return window;
}

WindowAttrs read_convolution(Operation& op, Value x, Value filter) {
  WindowAttrs window = read_window(op, spatial_extents(op, x), read_filter_size(op, x, filter));
  window.groups = read_groups(op, filter);
  return window;
}

WindowAttrs read_transposed_convolution(Operation& op, Value x, Value filter) {
  const Shape extents = spatial_extents(op, x);
  WindowAttrs window = read_stated_window(op, extents.size(), read_filter_size(op, x, filter));
  window.groups = read_groups(op, filter);
  const AutoPad mode = read_auto_pad(op);
  const Ints extra = read_list(op, "output_padding", extents.size(), 0);
  Ints wanted = op.attributes.integers("output_shape", Ints{});
  if (wanted.size() == extents.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  require(wanted.empty() || wanted.size() == extents.size(), "its output_shape must have {} entries, not {}",
          extents.size(), wanted.size());
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim full = (extents[axis] - 1) * stride + window_span(window, axis) + extra[axis];
    if (!wanted.empty()) {
      share_padding(window, axis, max(full - wanted[axis], 0), mode == AutoPad::same_upper);
      window.pad_after[axis] = full - wanted[axis] - window.pad_before[axis];
    } else if (mode != AutoPad::stated) {
      const Dim total = mode == AutoPad::valid ? 0 : full - extents[axis] * stride;
      share_padding(window, axis, max(total, 0), mode == AutoPad::same_upper);
    }
    window.pad_after[axis] = window.pad_after[axis] - extra[axis];
  }
  return window;
}

Value convolution(Builder& b, Value x, Value filter, const WindowAttrs& window) {
  const Value image = to_channels_last(b, x);
  return to_channels_first(b, convolve(b, image, to_channels_last(b, filter), window));
}

Value transposed_convolution(Builder& b, Value x, Value filter, const WindowAttrs& window) {
  Shape shape = b.shape(filter);
  const Dim inputs = floor_div(shape[0], window.groups);
  const Value grouped = b.reshape(filter, {window.groups, inputs, shape[1], product(window.size)});
  shape = with_unit_axis(to_shape(window.size), 0);
  shape[0] = b.shape(filter)[1] * window.groups;
  shape.push_back(inputs);
  filter = b.reshape(b.transpose(grouped, {0, 2, 3, 1}), shape);
  return to_channels_first(b, convolve_transposed(b, to_channels_last(b, x), filter, window));
}

PoolWindow read_pool(Operation& op, Value x) {
  const Shape extents = spatial_extents(op, x);
  WindowAttrs window = read_window(op, extents, op.attributes.integers("kernel_shape"));
  const Shape stated = window.pad_after;
  const AutoPad mode = read_auto_pad(op);
  const bool rounds_up = op.attributes.flag("ceil_mode", false) && (mode == AutoPad::stated || mode == AutoPad::valid);
  for (int axis = 0; rounds_up && axis < std::ssize(extents); ++axis) {
    const int64_t span = window_span(window, axis);
    const int64_t stride = window.strides[axis];
    // With less padding than its span, no window starts in it.
    Dim after = min(stated[axis] + stride - 1, span - 1);
    if (extents[axis].is_constant())
      after = after - floor_mod(window.pad_before[axis] + extents[axis] + after - span, stride);
    window.pad_after[axis] = max(after, stated[axis]);
  }
  return {window, stated};
}

Value pooling(Builder& b, Op kind, Value x, const WindowAttrs& window) {
  return to_channels_first(b, pool(b, kind, to_channels_last(b, x), window));
}

Value average_pooling(Operation& op, Value x) {
  const auto [window, stated] = read_pool(op, x);
  if (!op.attributes.flag("count_include_pad", false)) return pooling(op, Op::avg_pool, x, window);
  const Value sums = pool(op, Op::sum_pool, to_channels_last(op, x), window);
  // ONNX's own tests have a dilated window count every tap.
  if (window.pad_after == stated || product(window.dilations) > 1)
    return to_channels_first(op, op.apply(Op::div, sums, static_cast<double>(product(window.size))));
  // The stated padding counts, and what ceil_mode adds does not.
  WindowAttrs overhang = window;
  Shape counted(op.rank(x), 1);
  for (size_t axis = 0; axis < stated.size(); ++axis) {
    counted[axis + 1] = window.pad_before[axis] + op.shape(x)[axis + 2] + stated[axis];
    overhang.pad_before[axis] = 0;
    overhang.pad_after[axis] = window.pad_after[axis] - stated[axis];
  }
  const Value counts = pool(op, Op::sum_pool, op.filled(op.dtype(x), counted, 1), overhang);
  return to_channels_first(op, op.apply(Op::div, {sums, counts}));
}

}  // namespace kiln::onnx
