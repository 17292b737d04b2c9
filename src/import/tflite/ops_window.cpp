// Convolutions, matrix products, pools and resizing.
#include "import/common/arithmetic.h"
#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// All of these operators' options start with the padding, the horizontal stride and the vertical stride.
WindowAttrs read_window(Operator& op, const Shape& image, Ints size, Ints dilations = {1, 1}) {
  WindowAttrs window{std::move(size), {op.options.integer(2), op.options.integer(1)}, std::move(dilations)};
  const int64_t padding = op.options.choice(0);
  if (padding != 0 && padding != 1)
    unsupported("its padding {} is neither SAME nor VALID; export the model again", padding);
  if (padding == 0) pad_same(window, image);
  return window;
}

Ints read_dilations(Operator& op, int slot) { return {op.options.integer(slot + 1, 1), op.options.integer(slot, 1)}; }

void finish(Operator& op, Value sums, size_t bias_input, int activation_slot) {
  if (op.has_input(bias_input)) {
    const Value bias = op.input(bias_input);
    const Dim channels = op.shape(sums).back();
    require(element_count(op.shape(bias)) == channels, "its bias is {}, but it has {} output channels",
            to_string(op.shape(bias)), channels.to_string());
    sums = op.apply(Op::add, {sums, op.reshape(bias, {channels})});
  }
  op.set_output(activate(op, sums, activation_slot));
}

Value convolve(Operator& op, Value filter, int dilation_slot) {
  const Value image = op.image();
  const Ints extents = op.type(filter).extents();
  WindowAttrs window = read_window(op, op.shape(image), {extents[1], extents[2]}, read_dilations(op, dilation_slot));
  window.groups = std::max<int64_t>(op.shape(image)[3].constant() / std::max<int64_t>(extents[3], 1), 1);
  return op.emit(Op::conv, {image, filter}, window);
}

void conv_2d(Operator& op) {
  op.options.skip(6);  // The type of a quantised bias.
  finish(op, convolve(op, op.image(1), 4), 2, 3);
}

void depthwise_conv_2d(Operator& op) {
  op.options.skip(3);  // The depth multiplier, which LiteRT too takes from the shapes.
  const Value filter = op.image(1);
  require(op.shape(filter)[0] == 1, "its filter must be [1, height, width, channels], not {}",
          to_string(op.shape(filter)));
  finish(op, convolve(op, op.transpose(filter, {3, 1, 2, 0}), 5), 2, 4);
}

void lower_transpose_conv(Operator& op) {
  op.options.skip(4);  // The type of a quantised bias.
  const Shape result = to_shape(op.integers(0, "output shape"));
  require(result.size() == 4, "its output shape must have 4 entries, not {}", result.size());
  const Ints filter = op.type(op.image(1)).extents();
  const Value image = op.image(2);
  // The padding in front is that of the forward convolution, from the result to the input.
  WindowAttrs window = read_window(op, result, {filter[1], filter[2]});
  for (int axis = 0; axis < 2; ++axis) {
    const Dim full = (op.shape(image)[axis + 1] - 1) * window.strides[axis] + window.size[axis];
    window.pad_after[axis] = full - window.pad_before[axis] - result[axis + 1];
  }
  const Value sums = op.emit(Op::conv_transpose, {image, op.input(1)}, window);
  require(op.shape(sums) == result, "its output shape is {}, but its input and filter give {}", to_string(result),
          to_string(op.shape(sums)));
  finish(op, sums, 3, 3);
}

void lower_fully_connected(Operator& op) {
  if (op.options.choice(1) != 0)
    unsupported("its weights are shuffled; export the model with the default weight format");
  op.options.skip(3);  // These two concern quantised weights alone.
  op.options.skip(4);
  const Value weights = op.input(1);
  require(op.rank(weights) == 2, "its weights must have 2 axes, but are {}", to_string(op.type(weights)));
  const bool keep_axes = op.options.flag(2);
  Value x = op.input();
  const bool was_vector = keep_axes && op.rank(x) == 1;
  if (!keep_axes || was_vector) x = op.reshape(x, complete_shape(op.shape(x), {-1, op.shape(weights)[1].constant()}));
  const Value sums = matmul(op, x, weights, false, true);
  finish(op, was_vector ? op.reshape(sums, {op.shape(weights)[0]}) : sums, 2, 0);
}

void lower_batch_matmul(Operator& op) {
  op.options.skip(2);  // Concerns quantised weights alone.
  op.set_output(matmul(op, op.input(0), op.input(1), op.options.flag(0), op.options.flag(1)));
}

Value pooled(Operator& op, Op kind, Value image) {
  return op.emit(kind, {image}, read_window(op, op.shape(image), {op.options.integer(4), op.options.integer(3)}));
}

template <Op Kind>
void pool_2d(Operator& op) {
  op.set_output(activate(op, pooled(op, Kind, op.image()), 5));
}

void l2_pool_2d(Operator& op) {
  op.set_output(activate(op, op.apply(Op::sqrt, {pooled(op, Op::avg_pool, square(op, op.image()))}), 5));
}

void resize(Operator& op, bool linear, int first_flag) {
  const bool align_corners = op.options.flag(first_flag);
  const bool half_pixel = op.options.flag(first_flag + 1);
  require(!align_corners || !half_pixel, "it sets both align_corners and half_pixel_centers");
  ResizeAttrs attributes{to_shape(op.integers(1, "size"))};
  if (align_corners) attributes.coordinates = Coordinates::align_corners;
  if (half_pixel) attributes.coordinates = Coordinates::half_pixel;
  if (!linear) attributes.sampling = align_corners || half_pixel ? Sampling::round_half_up : Sampling::floor;
  op.set_output(op.emit(Op::resize, {op.image()}, attributes));
}

void lower_resize_bilinear(Operator& op) {
  op.options.skip(0);  // The size, which long ago moved into an input.
  op.options.skip(1);
  resize(op, true, 2);
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"AVERAGE_POOL_2D", 1, pool, pool_2d<Op::avg_pool>},
    {"BATCH_MATMUL", 2, batch_matmul, lower_batch_matmul},
    {"CONV_2D", 3, conv, conv_2d},
    {"DEPTHWISE_CONV_2D", 3, depthwise_conv, depthwise_conv_2d},
    {"FULLY_CONNECTED", 3, fully_connected, lower_fully_connected},
    {"L2_POOL_2D", 1, pool, l2_pool_2d},
    {"MAX_POOL_2D", 1, pool, pool_2d<Op::max_pool>},
    {"RESIZE_BILINEAR", 2, resize_bilinear, lower_resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", 2, resize_nearest, [](Operator& op) { resize(op, false, 0); }},
    {"TRANSPOSE_CONV", 4, transpose_conv, lower_transpose_conv},
};

}  // namespace

Lowerings window_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
