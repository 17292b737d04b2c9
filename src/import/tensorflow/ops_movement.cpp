// Operators that cut, join, pad and reorder. The last axis of a complex value stays as it is.
#include <algorithm>
#include <numeric>

#include "import/common/complex.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/common/padding.h"
#include "import/common/scatter.h"
#include "import/tensorflow/families.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

/// Each is a node of its own.
constexpr int64_t kMostParts = 1 << 16;

/// A list with an entry for each axis of input 0, and `last` for that of the complex parts.
Shape for_each_axis(Operation& op, Shape entries, Dim last, std::string_view role) {
  require(std::ssize(entries) == op.input_rank(), "its {} must have {} entries, not {}", role, op.input_rank(),
          entries.size());
  if (op.is_complex()) entries.push_back(last);
  return entries;
}

void give_joined(Operation& op, size_t first, size_t axis_input) {
  require(op.input_count() >= 2, "there is nothing to concatenate");
  Values parts = op.inputs(first, op.input_count() - 1);
  const int64_t axis = op.axis(axis_input, op.input_rank(first));
  // An empty part adds nothing, and would hide what is known of the others' elements.
  const auto is_empty = [&](Value part) { return op.rank(part) > axis && op.shape(part)[axis] == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  op.give(op.concat(parts, axis), op.is_complex(first));
}

void pack(Operation& op) {
  const int64_t axis = normalize_axis(op.attributes.integer("axis", 0), op.input_rank() + 1);
  op.give(stack(op, op.inputs(), axis), op.is_complex());
}

int64_t read_part_count(Operation& op, std::string_view attribute, int64_t least) {
  const int64_t count = op.attributes.integer(attribute);
  require(count >= least && count <= kMostParts, "it must have from {} to {} parts, not {}", least, kMostParts, count);
  return count;
}

void unpack(Operation& op) {
  const int64_t axis = normalize_axis(op.attributes.integer("axis", 0), op.input_rank());
  const int64_t count = read_part_count(op, "num", 0);
  Shape shape = op.shape(op.input());
  shape[axis] = count;
  const Value x = op.ensure_shape(op.input(), shape);
  for (int64_t i = 0; i < count; ++i)
    op.give(op.reshape(op.slice(x, axis, i, 1), without_axes(shape, {axis})), op.is_complex());
}

void give_parts(Operation& op, size_t index, int64_t axis, const Shape& sizes) {
  const Dim extent = op.input_shape(index)[axis];
  const Dim excess = std::accumulate(sizes.begin(), sizes.end(), Dim(0)) - extent;
  require_not_negative(op, {excess, 0 - excess},
                       fmt::format("the parts {} do not make up an axis of {}", to_string(sizes), extent.to_string()));
  Dim start = 0;
  for (const Dim size : sizes)
    op.give(op.slice(op.input(index), axis, std::exchange(start, start + size), size), op.is_complex(index));
}

void split_evenly(Operation& op) {
  const int64_t axis = op.axis(0, op.input_rank(1));
  const int64_t count = read_part_count(op, "num_split", 1);
  give_parts(op, 1, axis, Shape(count, floor_div(op.input_shape(1)[axis], count)));
}

/// Sizes of which any may be -1, for "the rest".
struct OpenSizes {
  Shape given;    ///< 0 in place of -1.
  Shape is_open;  ///< 1 or 0.

  OpenSizes(Operation& op, size_t index) : given(to_signed_dims(op, op.input(index))) {
    // A size that follows from shapes is not meant as -1, and so keeps its plain expression.
    const bool follows_from_shapes = known_dims(op.graph(), op.input(index)).has_value();
    const std::string failure = fmt::format("its sizes {} must not be below -1", to_string(given));
    for (Dim& size : given) {
      require_not_negative(op, {size + 1}, failure);
      is_open.push_back(follows_from_shapes && !size.is_constant() ? 0 : is_negative(size));
      size = size + is_open.back();
    }
  }
};

void split_unevenly(Operation& op) {
  const int64_t axis = op.axis(2, op.input_rank());
  auto [sizes, is_open] = OpenSizes(op, 1);
  require(std::ssize(sizes) == read_part_count(op, "num_split", 1), "its number of splits is not its number of sizes");
  const Dim rest = op.input_shape()[axis] - std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = sizes[i] + is_open[i] * rest;
  give_parts(op, 0, axis, sizes);
}

void slice(Operation& op) {
  const Shape whole = op.shape(op.input());
  const Shape starts = for_each_axis(op, op.sizes(1, "begin"), 0, "begin");
  const OpenSizes open(op, 2);
  Shape sizes = for_each_axis(op, open.given, 2, "size");
  for (size_t axis = 0; axis < open.is_open.size(); ++axis)
    sizes[axis] = sizes[axis] + open.is_open[axis] * (whole[axis] - starts[axis]);
  op.give(op.emit(Op::slice, {op.input()}, SliceAttrs{starts, sizes, Ints(whole.size(), 1)}), op.is_complex());
}

StridedSlice read_strided_slice(Operation& op) {
  const auto mask = [&](std::string_view name) { return static_cast<uint32_t>(op.attributes.integer(name, 0)); };
  // TensorFlow, unlike LiteRT, takes the index of a shrunk axis even where the mask leaves it open.
  return {to_signed_dims(op, op.input(1)),
          to_signed_dims(op, op.input(2)),
          to_signed_dims(op, op.input(3)),
          mask("begin_mask") & ~mask("shrink_axis_mask"),
          mask("end_mask"),
          mask("ellipsis_mask"),
          mask("new_axis_mask"),
          mask("shrink_axis_mask")};
}

void lower_strided_slice(Operation& op) {
  const StridedSlice slice = read_strided_slice(op);
  if (!op.is_complex()) {
    op.give(strided_slice(op, op.input(), slice));
    return;
  }
  const Value real = strided_slice(op, real_part(op, op.input()), slice);
  const Value imaginary = op.ensure_shape(strided_slice(op, imaginary_part(op, op.input()), slice), op.shape(real));
  op.give(make_complex(op, real, imaginary), true);
}

void update_strided_slice(Operation& op) {
  const Shape shape = op.shape(op.input());
  const Dim count = element_count(shape);
  const Value places = strided_slice(op, op.reshape(positions(op, count), shape), read_strided_slice(op));
  const Value updated =
      scatter_nd(op, op.reshape(op.input(), {count}), op.reshape(places, with_unit_axis(op.shape(places), -1)),
                 op.broadcast(op.input(4), op.shape(places)), Update::replace);
  op.give(op.reshape(updated, shape));
}

Value permuted(Operation& op) {
  Ints axes = op.integers(1, "permutation");
  for (int64_t& axis : axes) axis = normalize_axis(axis, op.input_rank());
  return op.transpose(op.input(), to_extents(for_each_axis(op, to_shape(axes), op.input_rank(), "permutation")));
}

void conjugate_transpose(Operation& op) {
  op.give(op.is_complex() ? conjugate(op, permuted(op)) : permuted(op), op.is_complex());
}

void give_reversed(Operation& op, const Ints& axes) {
  Value x = op.input();
  for (const int64_t axis : normalize_axes(axes, op.input_rank()))
    x = op.slice(x, axis, op.shape(x)[axis] - 1, op.shape(x)[axis], -1);
  op.give(x, op.is_complex());
}

void reverse_by_flags(Operation& op) {
  const Ints flags = op.integers(1, "choice of axes");
  Ints axes = iota(std::ssize(flags));
  std::erase_if(axes, [&](int64_t axis) { return flags[axis] == 0; });
  give_reversed(op, axes);
}

void roll(Operation& op) {
  const Shape shifts = to_signed_dims(op, op.input(1));
  const Ints axes = op.integers(2, "list of axes");
  require(shifts.size() == axes.size(), "it has {} for {} axes", counted(shifts.size(), "shift"), axes.size());
  Value x = op.input();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], op.input_rank());
    const Dim extent = op.shape(x)[axis];
    const Dim moved = floor_mod(shifts[i], max(extent, 1));
    x = op.concat({op.slice(x, axis, extent - moved, moved), op.slice(x, axis, 0, extent - moved)}, axis);
  }
  op.give(x, op.is_complex());
}

void lower_tile(Operation& op) {
  op.give(tile(op, op.input(), for_each_axis(op, op.sizes(1, "multiples"), 1, "multiples")), op.is_complex());
}

std::pair<Shape, Shape> read_paddings(Operation& op) {
  const auto [before, after] = op.margins(1, op.input_rank(), "paddings");
  return {for_each_axis(op, before, 0, "paddings"), for_each_axis(op, after, 0, "paddings")};
}

void pad(Operation& op) {
  const auto [before, after] = read_paddings(op);
  const Value filler = op.input_count() > 2 ? op.input(2) : op.scalar(op.dtype(op.input()), 0);
  op.give(pad_with(op, op.input(), before, after, filler), op.is_complex());
}

void lower_mirror_pad(Operation& op) {
  const auto [before, after] = read_paddings(op);
  const bool repeats_edge = op.attributes.choice("mode", {"REFLECT", "SYMMETRIC"}) == 1;
  op.give(mirror_pad(op, op.input(), before, after, repeats_edge), op.is_complex());
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"Concat", kAnyNumber, [](Operation& op) { give_joined(op, 1, 0); }, anything},
    {"ConcatV2", kAnyNumber, [](Operation& op) { give_joined(op, 0, op.input_count() - 1); }, anything},
    {"ConjugateTranspose", 2, conjugate_transpose, anything},
    {"MirrorPad", 2, lower_mirror_pad, anything},
    {"Pack", kAnyNumber, pack, anything},
    {"Pad", 2, pad, anything},
    {"PadV2", 3, pad, anything},
    {"Reverse", 2, reverse_by_flags, anything},
    {"ReverseV2", 2, [](Operation& op) { give_reversed(op, op.integers(1, "list of axes")); }, anything},
    {"Roll", 3, roll, anything},
    {"Slice", 3, slice, anything},
    {"Split", 2, split_evenly, anything},
    {"SplitV", 3, split_unevenly, anything},
    {"StridedSlice", 4, lower_strided_slice, anything},
    {"TensorStridedSliceUpdate", 5, update_strided_slice},
    {"Tile", 2, lower_tile, anything},
    {"Transpose", 2, [](Operation& op) { op.give(permuted(op), op.is_complex()); }, anything},
    {"Unpack", 1, unpack, anything},
};

}  // namespace

Lowerings movement_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
