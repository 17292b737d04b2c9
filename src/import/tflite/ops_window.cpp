// Float convolutions, matrix products and pools; resizing of any type.
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/integer_images.h"
#include "import/common/volumes.h"
#include "import/tflite/layers.h"
#include "import/tflite/lowerings.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

template <Layer (*Read)(Operator&)>
void lower_layer(Operator& op) {
  const Layer layer = Read(op);
  finish_real_layer(op, layer, contract(op, layer.contraction));
}

Value volume_input(Operator& op, size_t index) {
  const Value value = op.input(index);
  require(op.rank(value) == 5 && is_float(op.dtype(value)), "tensor {} must have 5 axes of floats, but is {}",
          quote(op.input_info(index).name), to_string(op.type(value)));
  return value;
}

/// The options list the depth, the width and the height, in that order.
VolumeWindow read_volume_window(Operator& op) {
  Options& o = op.options;
  return {{o.integer(1), o.integer(3), o.integer(2)},
          {o.integer(5, 1), o.integer(7, 1), o.integer(6, 1)},
          read_same_padding(op)};
}

void finish_volume(Operator& op, Value sums, size_t bias_input) {
  const std::optional<Value> bias = read_bias(op, bias_input, op.shape(sums).back());
  op.set_output(activate(op, bias ? op.apply(Op::add, {sums, *bias}) : sums, 4));
}

void lower_conv_3d(Operator& op) {
  const Value filter = op.transpose(volume_input(op, 1), {4, 0, 1, 2, 3});
  finish_volume(op, convolve_volume(op, volume_input(op, 0), filter, read_volume_window(op)), 2);
}

void lower_conv_3d_transpose(Operator& op) {
  const Shape result = op.sizes(0, "output shape");
  require(result.size() == 5, "its output shape must have 5 entries, not {}", result.size());
  check_type({DType::f32, result});
  const Value filter = op.transpose(volume_input(op, 1), {3, 0, 1, 2, 4});
  const Value sums = convolve_volume_transposed(op, volume_input(op, 2), filter, read_volume_window(op),
                                                {result[1], result[2], result[3]});
  require_equal(op, op.shape(sums), result,
                fmt::format("its output shape is {}, but its input and filter give {}", to_string(result),
                            to_string(op.shape(sums))));
  finish_volume(op, sums, 3);
}

template <Op Kind>
void pool_2d(Operator& op) {
  op.set_output(activate(op, op.emit(Kind, {op.image()}, read_pool(op)), kPoolActivationSlot));
}

void l2_pool_2d(Operator& op) {
  const Value mean_square = op.emit(Op::avg_pool, {square(op, op.image())}, read_pool(op));
  op.set_output(activate(op, op.apply(Op::sqrt, {mean_square}), kPoolActivationSlot));
}

void lower_reduce_window(Operator& op) {
  // From 1: sum, product, minimum, maximum, all, any.
  constexpr Op kCombiners[] = {Op::add, Op::mul, Op::min, Op::max, Op::min, Op::max};
  const int64_t function = op.options.integer(0);
  if (function < 1 || function > std::ssize(kCombiners))
    unsupported("its reduction {} is not known; export the model again", function);
  const Op combiner = kCombiners[function - 1];
  const Value x = op.input();
  if (function > 4 && op.dtype(x) != DType::boolean)
    unsupported("'all' and 'any' need booleans, not {}; compare the input with 0 first", name_of(op.dtype(x)));
  const Ints size = op.integers(2, "window size");
  const Ints strides = op.integers(3, "strides");
  const Value folded = fold_windows(op, combiner, x, size, strides, op.integers(4, "dilations"));
  op.set_output(op.apply(combiner, {folded, op.reshape(op.input(1), {})}));
}

ResizeAttrs read_resize(Operator& op, int first_flag) {
  const bool align_corners = op.options.flag(first_flag);
  const bool half_pixel = op.options.flag(first_flag + 1);
  if (align_corners && half_pixel)
    unsupported("it sets both align_corners and half_pixel_centers; export it with one of them");
  ResizeAttrs resize{op.sizes(1, "size")};
  Shape room;
  for (const Shape& extents : {resize.size, Shape{op.shape(op.image())[1], op.shape(op.image())[2]}}) {
    for (const Dim& extent : extents) room.push_back(extent - 1);
  }
  require_not_negative(op, room, "cannot resize to or from nothing");
  if (align_corners) resize.coordinates = Coordinates::align_corners;
  if (half_pixel) resize.coordinates = Coordinates::half_pixel;
  return resize;
}

void lower_resize_nearest(Operator& op) {
  ResizeAttrs resize = read_resize(op, 0);
  resize.sampling = resize.coordinates == Coordinates::asymmetric ? Sampling::floor : Sampling::round_half_up;
  op.set_output(op.emit(Op::resize, {op.image()}, resize));
}

/// Integers are interpolated as they are stored, even if the output's scale is not the input's.
void lower_resize_bilinear(Operator& op) {
  op.options.skip(0);  // The size, which long ago moved into an input.
  op.options.skip(1);
  const ResizeAttrs resize = read_resize(op, 2);
  const Value image = op.image();
  const DType dtype = op.dtype(image);
  if (!is_integer(dtype) || size_of(dtype) > 2) {
    op.set_output(op.emit(Op::resize, {image}, resize));
    return;
  }
  // The unused node checks the sizes before any table of coordinates is made.
  op.emit(Op::resize, {image}, ResizeAttrs{resize.size, resize.coordinates, Sampling::floor});
  op.set_output(dtype == DType::u8 ? resize_in_float(op, image, resize) : resize_in_fixed_point(op, image, resize));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"AVERAGE_POOL_2D", 1, pool, pool_2d<Op::avg_pool>},
    {"BATCH_MATMUL", 2, batch_matmul, lower_layer<read_batch_matmul>},
    {"CONV_2D", 3, conv, lower_layer<read_conv>},
    {"CONV_3D", 3, conv_3d, lower_conv_3d},
    {"CONV_3D_TRANSPOSE", 4, conv_3d, lower_conv_3d_transpose},
    {"DEPTHWISE_CONV_2D", 3, depthwise_conv, lower_layer<read_depthwise_conv>},
    {"FULLY_CONNECTED", 3, fully_connected, lower_layer<read_fully_connected>},
    {"L2_POOL_2D", 1, pool, l2_pool_2d},
    {"MAX_POOL_2D", 1, pool, pool_2d<Op::max_pool>},
    {"REDUCE_WINDOW", 5, reduce_window, lower_reduce_window},
    {"RESIZE_BILINEAR", 2, resize_bilinear, lower_resize_bilinear, Takes::either},
    {"RESIZE_NEAREST_NEIGHBOR", 2, resize_nearest, lower_resize_nearest, Takes::either},
    {"TRANSPOSE_CONV", 4, transpose_conv, lower_layer<read_transpose_conv>},
};

}  // namespace

Lowerings window_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
