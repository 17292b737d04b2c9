#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/tensorflow/families.h"
#include "import/tensorflow/windows.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

Ints filter_extents(Operation& op, size_t index, int64_t rank) {
  const Shape& shape = op.shape(op.ranked(index, rank, "filter"));
  if (!is_static(shape))
    unsupported("its filter's shape {} is known only at run time; fix it with --shape", to_string(shape));
  require(element_count(shape) != 0, "its filter {} is empty", to_string(shape));
  return to_extents(shape);
}

/// If only the run knows the channels, they must be those of one group.
int64_t count_groups(Dim channels, int64_t in_each) {
  return channels.is_constant() ? std::max<int64_t>(channels.constant() / in_each, 1) : 1;
}

/// `filter` is [height, width, in channels / groups, out channels]. With no `groups`, the image's channels tell.
Value convolve(Operation& op, const Layout& layout, Value image, Value filter, std::optional<int64_t> groups = {}) {
  op.attributes.ignore({"use_cudnn_on_gpu"});
  const Ints extents = op.type(filter).extents();

  WindowAttrs window = read_window(op, layout, {extents[0], extents[1]}, op.shape(image));
  window.groups = groups.value_or(count_groups(op.shape(image)[3], extents[2]));
  return op.emit(Op::conv, {image, op.transpose(filter, {3, 0, 1, 2})}, window);
}

void conv_2d(Operation& op) {
  const Layout layout(op);
  filter_extents(op, 1, 4);
  op.give(
      layout.from_channels_last(convolve(op, layout, layout.to_channels_last(op.ranked(0, 4, "input")), op.input(1))));
}

/// What `optimize_for_inference` makes of a convolution after a mirror pad, and perhaps a resize before that.
template <bool Resizes>
void fused_conv_2d(Operation& op) {
  const size_t filter = op.input_count() - 1;
  filter_extents(op, filter, 4);
  Value image = op.ranked(0, 4, "input");
  if (Resizes) {
    const bool aligns_corners = op.attributes.flag("resize_align_corners", false);
    image = op.emit(
        Op::resize, {image},
        ResizeAttrs{op.sizes(1, "size"), aligns_corners ? Coordinates::align_corners : Coordinates::asymmetric});
  }
  const auto [before, after] = op.margins(filter - 1, 4, "paddings");
  image = mirror_pad(op, image, before, after, op.attributes.choice("mode", {"REFLECT", "SYMMETRIC"}) == 1);
  op.give(convolve(op, Layout(op), image, op.input(filter)));
}

void depthwise_conv(Operation& op) {
  const Layout layout(op);
  const Ints f = filter_extents(op, 1, 4);
  const Value filter = op.reshape(op.input(1), {f[0], f[1], 1, f[2] * f[3]});
  const Value image = layout.to_channels_last(op.ranked(0, 4, "input"));
  op.give(layout.from_channels_last(convolve(op, layout, image, filter, f[2])));
}

/// Spreads input 2 over an image of the shape in input 0. Each of the groups has a part of `filter`, which is
/// [height, width, image channels / groups, channels of input 2].
Value convolve_transposed(Operation& op, const Layout& layout, Value filter, std::optional<int64_t> known_groups) {
  op.attributes.ignore({"use_cudnn_on_gpu"});
  const Ints f = op.type(filter).extents();
  Value source = layout.to_channels_last(op.ranked(2, 4, "input"));
  Shape result = op.sizes(0, "output shape");
  require(result.size() == 2 || result.size() == 4, "its output shape must have 2 or 4 entries, not {}", result.size());
  result = result.size() == 2 ? Shape{op.shape(source)[0], result[0], result[1], f[2]} : layout.channels_last(result);
  const int64_t groups = known_groups.value_or(count_groups(result[3], f[2]));
  require(groups > 0 && f[3] % groups == 0, "its filter {} does not fit its output {}", to_string(f),
          to_string(result));

  // The padding in front is that of the forward convolution, from the result to the source.
  WindowAttrs window = read_window(op, layout, {f[0], f[1]}, result);
  Shape expected = {op.shape(source)[0], 0, 0, f[3]};
  for (int axis = 0; axis < 2; ++axis) {
    const Dim room = window.pad_before[axis] + result[axis + 1] - window_span(window, axis);
    const Dim extent = op.shape(source)[axis + 1];
    expected[axis + 1] = floor_div(room + window.pad_after[axis], window.strides[axis]) + 1;
    window.pad_after[axis] = (extent - 1) * window.strides[axis] - room;
  }
  op.ensure_shape(source, expected);

  if (groups > 1) {
    // The IR's transposed convolution has no groups, but it equals a mirrored convolution of the spread-out source.
    source = dilate(op, source, {1, window.strides[0], window.strides[1], 1}, 0);
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t reach = window_span(window, axis) - 1;
      source = pad_axis(op, source, axis + 1, reach - window.pad_before[axis], reach - window.pad_after[axis]);
      filter = op.slice(filter, axis, f[axis] - 1, f[axis], -1);
    }
    filter = op.transpose(op.reshape(filter, {f[0], f[1], f[2], groups, f[3] / groups}), {3, 2, 0, 1, 4});
    const WindowAttrs mirrored{.size = window.size, .dilations = window.dilations, .groups = groups};
    return op.ensure_shape(
        op.emit(Op::conv, {source, op.reshape(filter, {groups * f[2], f[0], f[1], f[3] / groups})}, mirrored), result);
  }
  return op.ensure_shape(op.emit(Op::conv_transpose, {source, op.transpose(filter, {2, 0, 1, 3})}, window), result);
}

void conv_2d_transposed(Operation& op) {
  const Layout layout(op);
  filter_extents(op, 1, 4);
  op.give(layout.from_channels_last(convolve_transposed(op, layout, op.input(1), std::nullopt)));
}

void depthwise_conv_transposed(Operation& op) {
  const Layout layout(op);
  const Ints f = filter_extents(op, 1, 4);
  const Value filter = op.reshape(op.input(1), {f[0], f[1], 1, f[2] * f[3]});
  op.give(layout.from_channels_last(convolve_transposed(op, layout, filter, f[2])));
}

void conv_3d(Operation& op) {
  const Layout layout(op);
  const Ints extents = filter_extents(op, 1, 5);
  const Value volume = layout.to_channels_last(op.ranked(0, 5, "input"));
  const Value filter = op.transpose(op.input(1), {4, 0, 1, 2, 3});
  VolumeWindow window = read_volume_window(op, layout);
  window.groups = count_groups(op.shape(volume).back(), extents[3]);
  op.give(layout.from_channels_last(convolve_volume(op, volume, filter, window)));
}

void conv_3d_transposed(Operation& op) {
  const Layout layout(op);
  filter_extents(op, 1, 5);
  const Shape result = layout.channels_last(op.sizes(0, "output shape"));
  require(result.size() == 5, "its output shape must have 5 entries, not {}", result.size());
  const Value sums = convolve_volume_transposed(op, layout.to_channels_last(op.ranked(2, 5, "input")),
                                                op.transpose(op.input(1), {3, 0, 1, 2, 4}),
                                                read_volume_window(op, layout), {result[1], result[2], result[3]});
  op.give(layout.from_channels_last(op.ensure_shape(sums, result)));
}

constexpr Lowering kLowerings[] = {
    {"Conv2D", 2, conv_2d},
    {"Conv2DBackpropInput", 3, conv_2d_transposed},
    {"Conv3D", 2, conv_3d},
    {"Conv3DBackpropInputV2", 3, conv_3d_transposed},
    {"DepthwiseConv2dNative", 2, depthwise_conv},
    {"DepthwiseConv2dNativeBackpropInput", 3, depthwise_conv_transposed},
    {"FusedPadConv2D", 3, fused_conv_2d<false>},
    {"FusedResizeAndPadConv2D", 4, fused_conv_2d<true>},
};

}  // namespace

Lowerings convolution_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
