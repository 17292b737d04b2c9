#include "import/tflite/layers.h"

#include "import/common/geometry.h"
#include "import/tflite/lowerings.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// All of these operators' options start with the padding, the horizontal stride and the vertical stride.
WindowAttrs read_window(Operator& op, const Shape& image, Ints size, Ints dilations = {1, 1}) {
  WindowAttrs window{std::move(size), {op.options.integer(2), op.options.integer(1)}, std::move(dilations)};
  if (read_same_padding(op)) pad_same(window, image);
  return window;
}

Ints read_dilations(Operator& op, int slot) { return {op.options.integer(slot + 1, 1), op.options.integer(slot, 1)}; }

/// The option is named for the bias, but it is the type of the sums as well.
bool asks_int32_sums(Operator& op, int slot) {
  constexpr int64_t kInt32TypeCode = 2;
  return op.options.choice(slot) == kInt32TypeCode;
}

Value read_filter(Operator& op) {
  op.image(1);
  const Value filter = op.fixed_input(1);
  if (!is_static(op.shape(filter)))
    unsupported("its filter is {}, but must have a static shape; fix the inputs' shapes with --shape",
                to_string(op.shape(filter)));
  return filter;
}

/// `usual_groups` serves if the model does not say how many channels there are. The run then checks them.
Layer read_convolution(Operator& op, Value filter, int activation_slot, int64_t usual_groups) {
  const Value image = op.image();
  const Ints extents = op.type(filter).extents();
  WindowAttrs window =
      read_window(op, op.shape(image), {extents[1], extents[2]}, read_dilations(op, activation_slot + 1));
  Dim channels = op.shape(image)[3];
  if (const TensorInfo& stored = op.input_info(0);
      !channels.is_constant() && stored.extents.size() == 4 && !stored.is_open(3))
    channels = stored.extents[3];
  window.groups = std::max<int64_t>(
      channels.is_constant() ? channels.constant() / std::max<int64_t>(extents[3], 1) : usual_groups, 1);
  return {.contraction = {Op::conv, image, filter, window},
          .bias = read_bias(op, 2, extents[0]),
          .activation_slot = activation_slot};
}

}  // namespace

std::optional<Value> read_bias(Operator& op, size_t index, Dim channels) {
  if (!op.has_input(index)) return std::nullopt;
  const Value bias = op.input(index);
  require(may_agree({element_count(op.shape(bias))}, {channels}), "its bias is {}, but it has {} output channels",
          to_string(op.shape(bias)), channels.to_string());
  return op.reshape(bias, {channels});
}

bool read_same_padding(Operator& op) {
  const int64_t padding = op.options.choice(0);
  if (padding != 0 && padding != 1)
    unsupported("its padding {} is neither SAME nor VALID; export the model again", padding);
  return padding == 0;
}

Layer read_conv(Operator& op) {
  Layer layer = read_convolution(op, read_filter(op), 3, 1);
  layer.asks_int32_sums = asks_int32_sums(op, 6);
  return layer;
}

Layer read_depthwise_conv(Operator& op) {
  // Where the shapes give the depth multiplier, LiteRT too goes by them.
  const int64_t multiplier = std::max<int64_t>(op.options.integer(3), 1);
  const Value filter = read_filter(op);
  require(op.shape(filter)[0] == 1, "its filter must be [1, height, width, channels], not {}",
          to_string(op.shape(filter)));
  Layer layer =
      read_convolution(op, op.transpose(filter, {3, 1, 2, 0}), 4, op.shape(filter)[3].constant() / multiplier);
  layer.channel_axis = 3;
  layer.asymmetric_input = true;
  return layer;
}

Layer read_transpose_conv(Operator& op) {
  const Shape result = op.sizes(0, "output shape");
  require(result.size() == 4, "its output shape must have 4 entries, not {}", result.size());
  const Value weights = read_filter(op);
  const Ints filter = op.type(weights).extents();
  const Value image = op.image(2);
  const Shape given = {op.shape(image)[0], result[1], result[2], filter[0]};
  require_equal(
      op, given, result,
      fmt::format("its output shape is {}, but its input and filter give {}", to_string(result), to_string(given)));
  // The padding in front is that of the forward convolution, from the result to the input.
  WindowAttrs window = read_window(op, result, {filter[1], filter[2]});
  for (int axis = 0; axis < 2; ++axis) {
    const Dim full = (op.shape(image)[axis + 1] - 1) * window.strides[axis] + window.size[axis];
    window.pad_after[axis] = full - window.pad_before[axis] - result[axis + 1];
  }
  return {.contraction = {Op::conv_transpose, image, weights, window},
          .bias = read_bias(op, 3, filter[0]),
          .activation_slot = 3,
          .input_index = 2,
          .asks_int32_sums = asks_int32_sums(op, 4),
          .asymmetric_input = true};
}

Layer read_fully_connected(Operator& op) {
  if (op.options.choice(1) != 0)
    unsupported("its weights are shuffled; export the model with the default weight format");
  const Value weights = op.input(1);
  require(op.rank(weights) == 2, "its weights must have 2 axes, but are {}", to_string(op.type(weights)));
  const bool keep_axes = op.options.flag(2);
  Value x = op.input();
  const bool is_vector = keep_axes && op.rank(x) == 1;
  if (!keep_axes || is_vector) x = op.reshape(x, complete_shape(op.shape(x), {-1, op.shape(weights)[1]}));
  return {.contraction = matrix_product(op, x, weights, false, true),
          .bias = read_bias(op, 2, op.shape(weights)[0]),
          .activation_slot = 0,
          .asks_int32_sums = asks_int32_sums(op, 4),
          .asymmetric_input = op.options.flag(3),
          .is_vector = is_vector};
}

Layer read_batch_matmul(Operator& op) {
  const Value lhs = op.input(0);
  const Value rhs = op.input(1);
  const bool transposed_rhs = op.options.flag(1);
  return {.contraction = matrix_product(op, lhs, rhs, op.options.flag(0), transposed_rhs),
          .channel_axis = op.rank(rhs) - (transposed_rhs ? 2 : 1),
          .asymmetric_input = op.options.flag(2)};
}

WindowAttrs read_pool(Operator& op) {
  const Shape image = op.shape(op.image());
  return read_window(op, image, {op.options.integer(4), op.options.integer(3)});
}

void set_layer_output(Operator& op, const Layer& layer, Value result) {
  op.set_output(layer.is_vector ? op.reshape(result, {op.shape(result).back()}) : result);
}

void finish_real_layer(Operator& op, const Layer& layer, Value sums) {
  if (layer.bias) sums = op.apply(Op::add, {sums, *layer.bias});
  set_layer_output(op, layer, layer.activation_slot ? activate(op, sums, *layer.activation_slot) : sums);
}

}  // namespace kiln::tflite
