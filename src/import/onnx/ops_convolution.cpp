#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/padding.h"
#include "import/onnx/families.h"
#include "import/onnx/named_activations.h"
#include "import/onnx/windows.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

Value with_bias(Operation& op, Value sums) {
  if (!op.has_input(2)) return sums;
  return op.apply(Op::add, {sums, along_channels(op, op.ensure_shape(op.input(2), {op.shape(sums)[1]}), sums)});
}

Value biased_convolution(Operation& op) {
  return with_bias(op, convolution(op, op.input(), op.input(1), read_convolution(op, op.input(), op.input(1))));
}

void conv(Operation& op) { op.give(biased_convolution(op)); }

void fused_conv(Operation& op) {
  Value sums = biased_convolution(op);
  if (op.has_input(3)) sums = op.apply(Op::add, {sums, op.input(3)});
  op.give(fused_activation(op, sums, op.attributes.reals("activation_params", std::vector<double>{})));
}

void conv_transpose(Operation& op) {
  const WindowAttrs window = read_transposed_convolution(op, op.input(), op.input(1));
  op.give(with_bias(op, transposed_convolution(op, op.input(), op.input(1), window)));
}

void causal_conv_with_state(Operation& op) {
  const Value x = op.ranked(0, 3, "input");
  const Shape shape = op.shape(x);
  const Value filter = op.ranked(1, 3, "weight");
  const int64_t taps = op.shape(filter)[2].constant();
  const int64_t dilation = op.attributes.integer("dilation", 1);
  require(taps > 0 && dilation > 0, "its filter's length and its dilation must be positive");
  const Shape history = {shape[0], shape[1], checked_mul(taps - 1, dilation)};
  const Value past = op.has_input(3) ? op.ensure_shape(op.input(3), history) : op.filled(op.dtype(x), history, 0);
  const Value samples = op.concat({past, x}, 2);
  const bool is_gated = op.attributes.choice("activation", {"none", "silu", "swish"}) != 0;
  op.give(1, op.slice(samples, 2, shape[2], history[2]));
  if (element_count(shape) == 0) return op.give(0, x);
  // An empty input still needs one whole window.
  const WindowAttrs window{{taps}, {1}, {dilation}, {0}, {max(1 - shape[2], 0)}, op.shape(filter)[0].constant()};
  const Value sums = op.slice(with_bias(op, convolution(op, samples, filter, window)), 2, 0, shape[2]);
  op.give(0, is_gated ? op.apply(Op::mul, {sums, op.apply(Op::sigmoid, {sums})}) : sums);
}

/// Adds each cell of each block to its place in the padded image.
void col2im(Operation& op) {
  const Value columns = op.ranked(0, 3, "input");
  const Shape image = op.sizes(1, "image_shape");
  const Shape block = op.sizes(2, "block_shape");
  const int64_t axes = std::ssize(image);
  require(axes > 0 && std::ssize(block) == axes, "its image {} and its block {} must have the same, positive rank",
          to_string(image), to_string(block));
  const WindowAttrs window = read_window(op, image, Ints(axes, 1));

  Shape padded;
  Shape blocks;
  Value places = op.scalar(DType::i32, 0);
  for (int64_t axis = 0; axis < axes; ++axis) {
    padded.push_back(window.pad_before[axis] + image[axis] + window.pad_after[axis]);
    const Dim room = padded.back() - (block[axis] - 1) * window.dilations[axis] - 1;
    require_not_negative(op, {room, block[axis] - 1}, "its block does not fit in its image");
    blocks.push_back(floor_div(room, window.strides[axis]) + 1);
    const auto times = [&](Value x, Dim factor) { return op.apply(Op::mul, {x, scalar_of(op, factor, DType::i32)}); };
    const Value cell = times(positions(op, block[axis], 2 * axes - 1 - axis), window.dilations[axis]);
    const Value corner = times(positions(op, blocks.back(), axes - 1 - axis), window.strides[axis]);
    places = op.apply(Op::add, {times(places, padded.back()), op.apply(Op::add, {cell, corner})});
  }
  require_not_negative(op, {INT32_MAX - element_count(padded)}, "its image has more cells than int32 can count");

  const Dim batch = op.shape(columns)[0];
  const Dim channels = floor_div(op.shape(columns)[1], element_count(block));
  const Dim cells = element_count(block) * element_count(blocks);
  const Value checked = op.ensure_shape(columns, {batch, channels * element_count(block), element_count(blocks)});
  const Values operands = {op.filled(op.dtype(columns), {element_count(padded), batch * channels}, 0),
                           op.reshape(places, {cells}),
                           op.transpose(op.reshape(checked, {batch * channels, cells}), {1, 0})};
  const Update update = op.dtype(columns) == DType::boolean ? Update::max : Update::add;
  padded.insert(padded.begin(), {batch, channels});
  Value sums = op.reshape(op.transpose(op.emit(Op::scatter, operands, ScatterAttrs{update}), {1, 0}), padded);
  for (int64_t axis = 0; axis < axes; ++axis) sums = op.slice(sums, axis + 2, window.pad_before[axis], image[axis]);
  op.give(sums);
}

constexpr Lowering kLowerings[] = {
    {"CausalConvWithState", 2, 4, causal_conv_with_state},
    {"Col2Im", 3, 3, col2im},
    {"Conv", 2, 3, conv},
    {"ConvTranspose", 2, 3, conv_transpose},
    {"FusedConv", 2, 4, fused_conv, Takes::numbers, kMicrosoft},
};

}  // namespace

Lowerings convolution_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
