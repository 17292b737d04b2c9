// Operators that read an image where another tensor tells them to.
#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/floats.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/interpolation.h"
#include "import/common/movement.h"
#include "import/onnx/families.h"
#include "import/onnx/windows.h"
#include "ir/infer.h"

namespace kiln::onnx {
namespace {

enum class Interpolation : uint8_t { linear, nearest, cubic };
enum class Padding : uint8_t { zeros, border, reflection };

/// Entry `index` of the last axis.
Value coordinate(Builder& b, Value points, int64_t index) {
  const int64_t last = b.rank(points) - 1;
  return b.reshape(b.slice(points, last, index, 1), without_axes(b.shape(points), {last}));
}

/// Folds `place` into the range that starts at `low`, as between two mirrors.
Value reflect(Builder& b, Value place, double low, Value length) {
  const Value offset = b.apply(Op::sub, place, low);
  const Value period = b.apply(Op::mul, length, 2);
  const Value nearest_period = b.apply(Op::mul, {b.apply(Op::round, {b.apply(Op::div, {offset, period})}), period});
  return b.apply(Op::add, b.apply(Op::abs, {b.apply(Op::sub, {offset, nearest_period})}), low);
}

void grid_sample(Operation& op) {
  const Value x = op.input();
  const Shape extents = spatial_extents(op, x);
  const int64_t axes = std::ssize(extents);
  Value grid = widened(op, op.ranked(1, op.rank(x), "grid"));
  Shape shape = op.shape(grid);
  shape.front() = op.shape(x)[0];
  shape.back() = axes;
  grid = op.ensure_shape(grid, shape);
  // Opset 20 renamed two modes, and exporters write either name.
  const auto mode = static_cast<Interpolation>(
      op.attributes.choice("mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % 3);
  const auto padding = static_cast<Padding>(op.attributes.choice("padding_mode", {"zeros", "border", "reflection"}));
  const bool aligns_corners = op.attributes.flag("align_corners", false);

  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const double low = aligns_corners ? 0 : -0.5;
    const Value length = real_of(op, extents[axis] - (aligns_corners ? 1 : 0), op.dtype(grid));
    const Value fraction = op.apply(Op::mul, op.apply(Op::add, coordinate(op, grid, axes - 1 - axis), 1), 0.5);
    const Value position = op.apply(Op::add, op.apply(Op::mul, {fraction, length}), low);
    Taps along = {{op.apply(Op::round, {position})}};
    if (mode != Interpolation::nearest)
      along = mode == Interpolation::linear ? linear_taps(op, position) : cubic_taps(op, position, -0.75);
    for (Tap& tap : along) {
      if (padding == Padding::reflection) tap.place = reflect(op, tap.place, low, length);
    }
    taps.push_back(std::move(along));
  }
  const auto sample = [&](Value images) {
    const Beyond beyond = padding == Padding::zeros ? Beyond::zero : Beyond::edge;
    return sample_points(op, images, positions(op, op.shape(x)[0], axes), taps, beyond);
  };
  const Value images = to_channels_last(op, x);
  op.give(to_channels_first(op, mode == Interpolation::nearest ? sample(images) : in_floats(op, images, sample)));
}

void affine_grid(Operation& op) {
  const Shape size = op.sizes(1, "size");
  require(size.size() == 4 || size.size() == 5, "its size must have 4 or 5 entries, not {}", size.size());
  const int64_t axes = std::ssize(size) - 2;
  const Value theta = op.ensure_shape(op.input(), {size[0], axes, axes + 1});
  const DType dtype = op.dtype(theta);
  const bool aligns_corners = op.attributes.flag("align_corners", false);
  Shape each(axes + 2, 1);
  each.front() = op.shape(theta)[0];
  each.back() = axes;
  const auto column = [&](int64_t index) { return op.reshape(coordinate(op, theta, index), each); };
  Value points = column(axes);
  for (int64_t index = 0; index < axes; ++index) {
    const Dim extent = size[axes + 1 - index];
    const Value doubled = op.apply(Op::mul, op.cast(positions(op, extent, index + 1), dtype), 2);
    const Value length = real_of(op, aligns_corners ? max(extent - 1, 1) : extent, dtype);
    const Value place =
        op.apply(Op::sub, op.apply(Op::div, {op.apply(Op::add, doubled, aligns_corners ? 0 : 1), length}), 1);
    points = op.apply(Op::add, {points, op.apply(Op::mul, {place, column(index)})});
  }
  op.give(points);
}

/// Samples every tap of every window, and then convolves the samples, whose taps lie along a row.
void deform_conv(Operation& op) {
  const Value x = op.input();
  const Value filter = op.input(1);
  const WindowAttrs window = read_convolution(op, x, filter);
  const Shape extents = spatial_extents(op, x);
  const int64_t axes = std::ssize(extents);
  const int64_t groups = op.attributes.integer("offset_group", 1);
  require(groups > 0, "its offset_group must be positive, not {}", groups);
  const Dim batch = op.shape(x)[0];
  const Dim channels = op.shape(filter)[1] * window.groups;
  const int64_t taps = product(window.size);

  Shape result = {batch, op.shape(filter)[0]};
  for (int axis = 0; axis < axes; ++axis) {
    const Dim padded = window.pad_before[axis] + extents[axis] + window.pad_after[axis];
    result.push_back(floor_div(padded - window_span(window, axis), window.strides[axis]) + 1);
  }
  Shape cells(result.begin() + 2, result.end());
  const Dim windows = element_count(cells);
  cells.insert(cells.end(), window.size.begin(), window.size.end());
  // [batch, windows, taps, offset groups, entries]
  const auto per_tap = [&](size_t index, int64_t entries) {
    Shape expected = result;
    expected[1] = Dim(groups) * taps * entries;
    const Value given = op.ensure_shape(op.input(index), expected);
    return op.transpose(op.reshape(given, {batch, groups, taps, entries, windows}), {0, 4, 2, 1, 3});
  };
  const Value offsets = per_tap(2, axes);
  std::vector<Taps> neighbours;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const auto steps = [&](int64_t along, int64_t step) {
      return op.apply(Op::mul, positions(op, cells[along], 2 * axes - 1 - along), static_cast<double>(step));
    };
    Value cell = op.apply(Op::add, {steps(axis, window.strides[axis]), steps(axes + axis, window.dilations[axis])});
    cell = op.apply(Op::sub, {cell, scalar_of(op, window.pad_before[axis], DType::i32)});
    cell = op.cast(op.reshape(op.broadcast(cell, cells), {windows, taps, 1}), op.dtype(x));
    neighbours.push_back(linear_taps(op, op.apply(Op::add, {cell, coordinate(op, offsets, axis)})));
  }

  Shape grouped = op.shape(x);
  grouped[0] = batch * groups;
  grouped[1] = floor_div(channels, groups);
  const Value numbers = op.reshape(positions(op, batch * groups), {batch, 1, 1, groups});
  Value samples = sample_points(op, to_channels_last(op, op.reshape(x, grouped)), numbers, neighbours, Beyond::zero);
  if (op.has_input(4)) samples = op.apply(Op::mul, {samples, per_tap(4, 1)});
  const Value rows = op.reshape(to_channels_last(op, filter), {result[1], 1, taps, op.shape(filter)[1]});
  Value sums = op.emit(Op::conv, {op.reshape(samples, {batch, windows, taps, channels}), rows},
                       WindowAttrs{.size = {1, taps}, .groups = window.groups});
  if (op.has_input(3)) sums = op.apply(Op::add, {sums, op.ensure_shape(op.input(3), {result[1]})});
  std::rotate(result.begin() + 1, result.begin() + 2, result.end());
  op.give(to_channels_first(op, op.reshape(sums, result)));
}

constexpr Lowering kLowerings[] = {
    {"AffineGrid", 2, 2, affine_grid},
    {"DeformConv", 3, 5, deform_conv},
    {"GridSample", 2, 2, grid_sample, Takes::elements},
};

}  // namespace

Lowerings sampling_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
