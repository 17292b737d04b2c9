// Operators that cut, join, pad and reorder.
#include <algorithm>
#include <array>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/onnx/families.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

/// The axes in their given order, or the first `count` if none are given.
Ints listed_axes(const std::optional<Ints>& named, int64_t count, int64_t rank) {
  Ints axes = named.value_or(iota(count));
  require(normalize_axes(axes, rank).size() == axes.size(), "its axes {} name one twice", to_string(axes));
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

std::optional<Ints> axes_input(Operation& op, size_t index) {
  return op.has_input(index) ? std::optional(op.integers(index, "axes")) : std::nullopt;
}

/// Numbers of either sign that were the attribute `role` until opset `since`.
Shape signed_list(Operation& op, std::string_view role, int64_t since, size_t index) {
  return op.opset() < since ? to_shape(op.attributes.integers(role)) : to_signed_dims(op, op.input(index));
}

void transpose(Operation& op) {
  Ints reversed = iota(op.rank(op.input()));
  std::ranges::reverse(reversed);
  op.give(op.transpose(op.input(), op.attributes.integers("perm", reversed)));
}

Shape equal_parts(Operation& op, Dim extent) {
  const auto count = static_cast<int64_t>(op.output_count());
  require(count > 0 && op.attributes.integer("num_outputs", count) == count,
          "num_outputs is not the number of its outputs, {}", count);
  Shape sizes(count, ceil_div(extent, count));
  if (op.opset() >= 18) sizes.back() = extent - sizes[0] * (count - 1);
  return sizes;
}

Shape split_sizes(Operation& op, Dim extent) {
  if (op.has_input(1) && element_count(op.shape(op.input(1))) != 0) return op.sizes(1, "sizes");
  if (op.opset() < 13 && op.attributes.has("split")) return to_shape(op.attributes.integers("split"));
  return equal_parts(op, extent);
}

void lower_split(Operation& op) {
  const Value x = op.input();
  const int64_t axis = op.axis(op.rank(x), 0);
  const Dim extent = op.shape(x)[axis];
  const Shape sizes = split_sizes(op, extent);
  require(sizes.size() == op.output_count(), "it has {} but {}", counted(sizes.size(), "size"),
          counted(op.output_count(), "output"));
  const std::string misfit = fmt::format("an axis of {} does not split into {}", extent.to_string(), to_string(sizes));
  require_not_negative(op, sizes, misfit);
  Shape starts = {0};
  for (const Dim size : sizes) starts.push_back(starts.back() + size);
  require_equal(op, {starts.back()}, {extent}, misfit);
  for (size_t i = 0; i < sizes.size(); ++i) op.give(op.slice(x, axis, starts[i], sizes[i]));
}

/// Empty for the huge numbers with which exporters say "to the end", so that open extents stay plain.
std::optional<Dim> slice_end(Dim end, Dim extent, Dim step) {
  if (extent.is_constant() || !step.is_constant()) return end;
  const bool is_huge = step.constant() > 0 ? end.range().low >= INT32_MAX : end.range().high <= -INT32_MAX;
  return is_huge || (end == extent && step.constant() > 0) ? std::nullopt : std::optional(end);
}

void slice(Operation& op) {
  Value x = op.input();
  const Shape starts = signed_list(op, "starts", 10, 1);
  const Shape ends = signed_list(op, "ends", 10, 2);
  const Ints axes = listed_axes(op.attribute_or_input("axes", 10, 3), std::ssize(starts), op.rank(x));
  const Shape steps = op.has_input(4) ? to_signed_dims(op, op.input(4)) : Shape(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "its starts, ends, axes and steps must be equally long");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim extent = op.shape(x)[axes[i]];
    // Unlike Python, a backward slice that starts before the axis takes its first element.
    const bool may_underrun = steps[i].range().low < 0 && starts[i].range().low < -1;
    const Dim start = may_underrun ? max(starts[i], 0 - extent) : starts[i];
    x = slice_axis(op, x, axes[i], start, slice_end(ends[i], extent, steps[i]), steps[i]);
  }
  op.give(x);
}

/// Pads by the positive amounts, and then cuts by the negative ones.
Value pad_or_cut(Builder& b, Value x, const Shape& before, const Shape& after, Value filler) {
  const Shape input = b.shape(x);
  const auto positive = [](Shape amounts) {
    for (Dim& amount : amounts) amount = max(amount, 0);
    return amounts;
  };
  x = pad_with(b, x, positive(before), positive(after), filler);
  for (int64_t axis = 0; axis < b.rank(x); ++axis)
    x = b.slice(x, axis, max(0 - before[axis], 0), before[axis] + input[axis] + after[axis]);
  return x;
}

Value pad_filler(Operation& op) {
  // Some exporters write an empty tensor for an input that is left out.
  if (op.has_input(2) && element_count(op.shape(op.input(2))) != 0) return op.single(2, "constant value");
  return op.scalar(op.dtype(op.input()), op.opset() < 11 ? op.attributes.real("value", 0) : 0);
}

void pad(Operation& op) {
  Value x = op.input();
  const Ints axes = listed_axes(axes_input(op, 3), op.rank(x), op.rank(x));
  const Shape amounts = signed_list(op, "pads", 11, 1);
  require(amounts.size() == 2 * axes.size(), "it needs {}, not {}", counted(2 * axes.size(), "pad"), amounts.size());
  Shape before(op.rank(x), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[i + axes.size()];
  }
  const Value filler = pad_filler(op);
  const size_t mode = op.attributes.choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == 0) return op.give(pad_or_cut(op, x, before, after, filler));
  const auto extend = std::array{edge_pad, reflect_pad, wrap_pad}[mode - 1];
  // What is cut off is not there to be repeated.
  for (const int64_t axis : axes) {
    x = pad_axis(op, x, axis, min(before[axis], 0), min(after[axis], 0));
    if (always_at_most(before[axis], 0) && always_at_most(after[axis], 0)) continue;
    x = extend(op, x, axis, max(before[axis], 0), max(after[axis], 0));
  }
  op.give(x);
}

void centre_crop_pad(Operation& op) {
  Value x = op.input();
  const Ints axes = listed_axes(op.attributes.integers("axes", iota(op.rank(x))), 0, op.rank(x));
  const Shape sizes = op.sizes(1, "shape");
  require(sizes.size() == axes.size(), "it needs {}, not {}", counted(axes.size(), "size"), sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - op.shape(x)[axes[i]];
    const Dim before = floor_div(max(growth, 0), 2) - floor_div(max(0 - growth, 0), 2);
    x = pad_axis(op, x, axes[i], before, growth - before);
  }
  op.give(x);
}

/// Reads the channels of an image, which are last, as a matrix of `rows`, and transposes it.
Value shuffle_channels(Builder& b, Value image, Dim rows) {
  const Shape shape = b.shape(image);
  const Dim columns = rows == 0 ? 0 : floor_div(shape[3], rows);
  const Value matrices = b.reshape(image, {shape[0], shape[1], shape[2], rows, columns});
  return b.reshape(b.transpose(matrices, {0, 1, 2, 4, 3}), shape);
}

/// In the mode CRD, the pixels of one channel lie side by side within the depth.
template <bool ToSpace>
void trade_depth(Operation& op) {
  const int64_t block = op.attributes.integer("blocksize");
  require(block > 0, "the block size must be positive, not {}", block);
  const bool by_channel = op.attributes.choice("mode", {"DCR", "CRD"}) == 1;
  const Dim area = Dim(block) * block;
  Value image = op.transpose(op.ranked(0, 4, "input"), {0, 2, 3, 1});
  if (ToSpace && by_channel) image = shuffle_channels(op, image, floor_div(op.shape(image)[3], area));
  image = (ToSpace ? depth_to_space : space_to_depth)(op, image, block);
  if (!ToSpace && by_channel) image = shuffle_channels(op, image, area);
  op.give(op.transpose(image, {0, 3, 1, 2}));
}

void reverse_sequence(Operation& op) {
  const auto axis = [&](std::string_view name, int64_t fallback) {
    return normalize_axis(op.attributes.integer(name, fallback), op.rank(op.input()));
  };
  op.give(reverse_sequences(op, op.input(0), op.input(1), axis("batch_axis", 1), axis("time_axis", 0)));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"CenterCropPad", 2, 2, centre_crop_pad, elements},
    {"Concat", 1, kAnyNumber, [](Operation& op) { op.give(op.concat(op.inputs(), op.axis(op.rank(op.input())))); },
     elements},
    {"DepthToSpace", 1, 1, trade_depth<true>, elements},
    {"Pad", 1, 4, pad, elements},
    {"ReverseSequence", 2, 2, reverse_sequence, elements},
    {"Slice", 1, 5, slice, elements},
    {"SpaceToDepth", 1, 1, trade_depth<false>, elements},
    {"Split", 1, 2, lower_split, elements},
    {"Tile", 2, 2, [](Operation& op) { op.give(tile(op, op.input(), op.sizes(1, "repeats"))); }, elements},
    {"Transpose", 1, 1, transpose, elements},
};

}  // namespace

Lowerings movement_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
