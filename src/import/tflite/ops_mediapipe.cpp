// The custom operators of MediaPipe's segmentation models. Their options are C structures of int32 fields.
#include <algorithm>
#include <limits>

#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/tflite/lowerings.h"
#include "ir/infer.h"

namespace kiln::tflite {
namespace {

/// Each cell of a pooling window becomes a few nodes.
constexpr int64_t kMostWindowCells = 64;

/// Both structures start with the padding, the horizontal stride and the vertical stride.
enum Field : uint8_t { kPadding, kStrideX, kStrideY, kWidth, kHeight, kActivation };

/// All the fields that are stored, which must reach `last`.
Ints read_fields(const Operator& op, Field last) {
  const Bytes& stored = op.info().custom_options;
  const auto count = static_cast<int64_t>(stored.size() / sizeof(int32_t));
  require(count > last, "its options must be {} bytes or more, not {}", (last + 1) * sizeof(int32_t), stored.size());
  return Tensor(DType::i32, {count}, stored.slice(0, count * sizeof(int32_t))).integers();
}

bool pads_same(const Ints& fields) {
  if (fields[kPadding] != 1 && fields[kPadding] != 2)
    unsupported("its padding {} is neither SAME nor VALID; export the model again", fields[kPadding]);
  return fields[kPadding] == 1;
}

WindowAttrs window_of(const Ints& fields, Ints size) {
  require(std::min({fields[kStrideX], fields[kStrideY], size[0], size[1]}) > 0,
          "its strides and its window must be positive");
  return {std::move(size), {fields[kStrideY], fields[kStrideX]}};
}

WindowAttrs pool_window(const Ints& fields) {
  WindowAttrs window = window_of(fields, {fields[kHeight], fields[kWidth]});
  if (product(window.size) > kMostWindowCells)
    unsupported("its window has more than {} cells; bind the operator with --custom-op", kMostWindowCells);
  return window;
}

Value float_image(Operator& op, size_t index = 0) {
  const Value image = op.image(index);
  require(op.dtype(image) == DType::f32, "input {} must be float32, not {}", index, name_of(op.dtype(image)));
  return image;
}

void transpose_conv_with_bias(Operator& op) {
  const Ints fields = read_fields(op, kStrideY);
  if (std::any_of(fields.begin() + kStrideY + 1, fields.end(), [](int64_t field) { return field != 0; }))
    unsupported("it has options beyond the padding and the strides; export it as TRANSPOSE_CONV");
  const Value image = float_image(op);
  const Ints filter = op.type(float_image(op, 1)).extents();
  WindowAttrs window = window_of(fields, {filter[1], filter[2]});
  // MediaPipe cuts off what a forward convolution would add to the input, not to the result.
  if (pads_same(fields)) pad_same(window, op.shape(image));
  const Value bias = op.input(2);
  require(op.shape(bias) == Shape{filter[0]}, "its bias is {}, but it has {} output channels",
          to_string(op.shape(bias)), filter[0]);
  op.set_output(op.apply(Op::add, {op.emit(Op::conv_transpose, {image, op.input(1)}, window), bias}));
}

Value activated(Operator& op, Value x, int64_t code) {
  constexpr ClampAttrs kBounds[] = {{0, std::numeric_limits<double>::infinity()}, {-1, 1}, {0, 6}};
  if (code == 0) return x;
  if (code < 0 || code > std::ssize(kBounds))
    unsupported("its fused activation {} is not a kind of ReLU; export the activation as an operator of its own", code);
  return op.emit(Op::clamp, {x}, kBounds[code - 1]);
}

/// The second result numbers the first largest cell of each window in row-major order, as a float that is 0.1 more.
void max_pool_with_argmax(Operator& op) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Ints fields = read_fields(op, kActivation);
  const Value image = float_image(op);
  WindowAttrs window = pool_window(fields);
  if (pads_same(fields)) pad_same(window, op.shape(image));
  const Shape pooled = infer_types({Op::max_pool, {image}, window, {}}, {{op.type(image)}})[0].shape;
  const auto margins = [](const Shape& amounts) { return Shape{0, amounts[0], amounts[1], 0}; };
  const Value padded =
      op.emit(Op::pad, {image}, PadAttrs{margins(window.pad_before), margins(window.pad_after), kLowest});

  const auto code = [&](int64_t cell) { return op.scalar(DType::f32, static_cast<float>(cell) + 0.1F); };
  Value largest = op.scalar(DType::f32, kLowest);
  Value winner = code(0);
  for_each_index(window.size, [&](const Ints& at) {
    const Value cell = op.emit(Op::slice, {padded},
                               SliceAttrs{{0, at[0], at[1], 0}, pooled, {1, window.strides[0], window.strides[1], 1}});
    const Value wins = op.apply(Op::less, {largest, cell});
    largest = op.apply(Op::select, {wins, cell, largest});
    winner = op.apply(Op::select, {wins, code(at[0] * window.size[1] + at[1]), winner});
  });
  op.set_output(activated(op, largest, fields[kActivation]));
  op.set_output(winner, 1);
}

/// Each value goes to the numbered cell of a window of zeros. MediaPipe heeds neither padding nor activation here.
void max_unpool(Operator& op) {
  const WindowAttrs window = pool_window(read_fields(op, kActivation));
  if (window.strides != window.size)
    unsupported("its strides are not its window's size; bind the operator with --custom-op");
  const Value values = float_image(op);
  const Value winners = float_image(op, 1);
  const Shape& s = op.shape(values);
  require_equal(op, op.shape(winners), s,
                fmt::format("its indices are {}, but its values are {}", to_string(op.shape(winners)), to_string(s)));

  const int64_t height = window.size[0];
  const int64_t width = window.size[1];
  const Shape spread = {s[0], s[1], 1, s[2], 1, s[3]};
  const Value winner = op.reshape(checked_indices(op, op.cast(winners, DType::i32), height * width), spread);
  const Value cell = op.reshape(positions(op, height * width), {height, 1, width, 1});
  const Value cells =
      op.apply(Op::select, {op.apply(Op::equal, {winner, cell}), op.reshape(values, spread), op.scalar(DType::f32, 0)});
  op.set_output(op.reshape(cells, {s[0], s[1] * height, s[2] * width, s[3]}));
}

constexpr Lowering kLowerings[] = {
    {"Convolution2DTransposeBias", 3, OptionsKind::none, transpose_conv_with_bias},
    {"MaxPoolingWithArgmax2D", 1, OptionsKind::none, max_pool_with_argmax},
    {"MaxUnpooling2D", 2, OptionsKind::none, max_unpool},
};

}  // namespace

Lowerings mediapipe_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
