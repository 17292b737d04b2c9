// Windows that have no sum of products: pools, morphology and patches.
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/tensorflow/families.h"
#include "import/tensorflow/windows.h"
#include "ir/infer.h"

namespace kiln::tensorflow {
namespace {

/// Each tap becomes nodes of its own.
constexpr int64_t kMostTaps = 1024;

/// The largest of each `count` neighbouring channels.
Value pool_channels(Builder& b, Value image, int64_t count) {
  const Shape s = b.shape(image);
  const Dim groups = floor_div(s[3], count);
  return b.reshape(b.reduce(Op::reduce_max, b.reshape(image, {s[0], s[1], s[2], groups, count}), {4}),
                   {s[0], s[1], s[2], groups});
}

void give_pool(Operation& op, Op kind, const Ints& size, const Ints& strides) {
  const Layout layout(op);
  const Value image = layout.to_channels_last(op.ranked(0, 4, "input"));
  const Shape extents = layout.channels_last(to_shape(size));
  if (kind == Op::max_pool && size == strides && extents.size() == 4 && extents == Shape{1, 1, 1, extents[3]}) {
    WindowAttrs point;
    read_padding(op, layout, point, op.shape(image));
    op.give(layout.from_channels_last(pool_channels(op, op.emit(kind, {image}, point), extents[3].constant())));
    return;
  }
  WindowAttrs window{layout.spatial(size, 2, "window sizes"), layout.spatial(strides, 2, "strides")};
  read_padding(op, layout, window, op.shape(image));
  op.give(layout.from_channels_last(op.emit(kind, {image}, window)));
}

template <Op Kind>
void pool_2d(Operation& op) {
  give_pool(op, Kind, op.attributes.integers("ksize"), op.attributes.integers("strides"));
}

void max_pool_v2(Operation& op) {
  give_pool(op, Op::max_pool, op.integers(1, "window size"), op.integers(2, "list of strides"));
}

template <Op Kind>
void pool_3d(Operation& op) {
  const Layout layout(op);
  const Value volume = layout.to_channels_last(op.ranked(0, 5, "input"));
  const Ints size = layout.spatial(op.attributes.integers("ksize"), 3, "window sizes");
  op.give(layout.from_channels_last(pool_volume(op, Kind, volume, size, read_volume_window(op, layout))));
}

/// What each tap of the window sees, row by row. The padding holds `filler`.
Values taps_of(Builder& b, Value image, const WindowAttrs& window, double filler) {
  if (product(window.size) > kMostTaps) unsupported("its window has over {} cells; use a smaller one", kMostTaps);
  const Shape result = b.shape(b.emit(Op::max_pool, {b.cast(image, DType::f32)}, window));
  const Value padded = b.emit(Op::pad, {image},
                              PadAttrs{{0, window.pad_before[0], window.pad_before[1], 0},
                                       {0, window.pad_after[0], window.pad_after[1], 0},
                                       filler});
  Values taps;
  for_each_index(window.size, [&](const Ints& tap) {
    const Shape starts = {0, tap[0] * window.dilations[0], tap[1] * window.dilations[1], 0};
    taps.push_back(
        b.emit(Op::slice, {padded}, SliceAttrs{starts, result, {1, window.strides[0], window.strides[1], 1}}));
  });
  return taps;
}

void dilation_2d(Operation& op) {
  const Value image = op.ranked(0, 4, "input");
  const Ints extents = op.type(op.ranked(1, 3, "filter")).extents();
  const DType dtype = op.dtype(image);
  const Value filter = op.ensure_shape(op.reshape(op.input(1), {extents[0] * extents[1], extents[2]}),
                                       {extents[0] * extents[1], op.shape(image)[3]});
  const WindowAttrs window = read_window(op, Layout(op), {extents[0], extents[1]}, op.shape(image), "rates");
  const Values taps = taps_of(op, image, window, 0);
  const Shape plane = {1, op.shape(image)[1], op.shape(image)[2], 1};
  const Values inside = taps_of(op, op.filled(DType::boolean, plane, 1), window, 0);
  Value highest = op.scalar(dtype, dtype == DType::f32 ? std::numeric_limits<float>::lowest() : lowest_of(dtype));
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    const Value raised = op.apply(Op::add, {taps[i], op.slice(filter, 0, i, 1)});
    highest = op.apply(Op::select, {inside[i], op.apply(Op::max, {highest, raised}), highest});
  }
  op.give(highest);
}

void extract_image_patches(Operation& op) {
  const Layout layout(op);
  const Value image = op.ranked(0, 4, "input");
  const Ints size = layout.spatial(op.attributes.integers("ksizes"), 2, "window sizes");
  op.give(op.concat(taps_of(op, image, read_window(op, layout, size, op.shape(image), "rates"), 0), 3));
}

void max_pool_with_argmax(Operation& op) {
  const Layout layout(op);
  const Value image = op.ranked(0, 4, "input");
  const Shape shape = op.shape(image);
  const WindowAttrs window =
      read_window(op, layout, layout.spatial(op.attributes.integers("ksize"), 2, "window sizes"), shape);
  const Value highest = op.emit(Op::max_pool, {image}, window);
  const Shape numbered = {op.attributes.flag("include_batch_in_index", false) ? shape[0] : 1, shape[1], shape[2],
                          shape[3]};
  const Values places = taps_of(op, op.reshape(positions(op, element_count(numbered)), numbered), window, INT32_MAX);
  const Values taps = taps_of(op, image, window, 0);
  const Value nowhere = op.scalar(DType::i32, INT32_MAX);
  Value first = nowhere;
  for (size_t i = 0; i < taps.size(); ++i) {
    const Value is_lower = op.apply(Op::less, {taps[i], highest});
    first = op.apply(Op::min, {first, op.apply(Op::select, {is_lower, nowhere, places[i]})});
  }
  op.give(highest);
  op.give(op.cast(first, op.real_type("Targmax", DataType::int64)));
}

constexpr Lowering kLowerings[] = {
    {"AvgPool", 1, pool_2d<Op::avg_pool>}, {"AvgPool3D", 1, pool_3d<Op::avg_pool>},
    {"Dilation2D", 2, dilation_2d},        {"ExtractImagePatches", 1, extract_image_patches, Takes::elements},
    {"MaxPool", 1, pool_2d<Op::max_pool>}, {"MaxPool3D", 1, pool_3d<Op::max_pool>},
    {"MaxPoolV2", 3, max_pool_v2},         {"MaxPoolWithArgmax", 1, max_pool_with_argmax},
};

}  // namespace

Lowerings pool_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
