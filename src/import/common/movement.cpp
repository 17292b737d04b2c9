#include "import/common/movement.h"

#include <algorithm>
#include <bit>

#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "support/text.h"

namespace kiln {
namespace {

struct Range {
  Dim start;
  Dim size;
};

using Bound = std::optional<Dim>;

/// Exporters write the largest integers for "no bound". This is as good, and leaves room for arithmetic.
Dim moderated(Dim dim) {
  constexpr int64_t kFar = int64_t{1} << 50;
  return dim.is_constant() ? std::clamp(dim.constant(), -kFar, kFar) : dim;
}

Dim from_start(Dim index, Dim extent) { return index + is_negative(index) * extent; }

/// Python's rules: negative bounds count from the end, bounds are clamped, and an absent one is open. The cases are
/// told apart so that the usual ones have short expressions.
Range forward_range(Dim extent, Bound begin, Bound end, Dim step) {
  const Dim first = begin.value_or(0);
  if (!end && always_at_most(first, -1)) {
    const Dim length = min(0 - first, extent);
    return {extent - length, ceil_div(length, step)};
  }
  const Dim start = always_at_most(0, first) ? first : max(from_start(first, extent), 0);
  Dim stop = extent;
  if (end) stop = always_at_most(*end, -1) ? extent + *end : min(from_start(*end, extent), extent);
  const bool ascends = start == 0 && (!end || always_at_most(0, *end));
  const Dim size = ceil_div(ascends ? stop : max(stop - start, 0), step);
  return {size == 0 ? min(start, extent) : start, size};
}

/// A slice that steps back by `step` is one that steps forward through the reversed axis.
Range backward_range(Dim extent, Bound begin, Bound end, Dim step) {
  const auto mirrored = [](Bound index) { return index ? Bound(-1 - *index) : index; };
  const auto [start, size] = forward_range(extent, mirrored(begin), mirrored(end), step);
  return {extent - 1 - start, size};
}

/// A slice's size spells out its operand's several times, so that a dozen crops in a row would make gigabytes of
/// formula. A long one is worked out once by the run, and goes on as a symbol.
Dim shortened(Builder& b, Dim size, Dim limit) {
  constexpr size_t kLongestFormula = 2048;
  if (size.to_string().size() <= kLongestFormula) return size;
  const Dim symbol = b.graph().fresh_symbol();
  b.emit_all(Op::bind_extents, {vector_of(b, {size}, DType::i64)}, BindAttrs{{symbol}, {limit}});
  return symbol;
}

Dim exact_quotient(Builder& b, Dim extent, Dim block) {
  require_not_negative(b, {block - 1}, fmt::format("the block size must be positive, not {}", block.to_string()));
  const Dim quotient = floor_div(extent, block);
  require_not_negative(
      b, {quotient * block - extent},
      fmt::format("an axis of {} does not divide into blocks of {}", extent.to_string(), block.to_string()));
  return quotient;
}

const Shape& image_shape(Builder& b, Value image) {
  require(b.rank(image) == 4, "the input must have 4 axes, but is {}", to_string(b.type(image)));
  return b.shape(image);
}

/// Splits axes, reorders them and merges them again.
Value regroup(Builder& b, Value x, Shape split, Ints order, Shape merged) {
  return b.reshape(b.transpose(b.reshape(x, std::move(split)), std::move(order)), std::move(merged));
}

}  // namespace

Value slice_axis(Builder& b, Value x, int64_t axis, Bound begin, Bound end, Dim step) {
  if (begin) begin = moderated(*begin);
  if (end) end = moderated(*end);
  step = moderated(step);
  const Dim extent = b.shape(x)[axis];
  const Dim stride = max(step, 0 - step);
  require_not_negative(b, {stride - 1}, "a slice's step is 0");
  if (step.is_constant()) {
    const auto [start, size] = (step.constant() > 0 ? forward_range : backward_range)(extent, begin, end, stride);
    return b.slice(x, axis, start, shortened(b, size, extent), step.constant());
  }
  const Range forward = forward_range(extent, begin, end, stride);
  const Range backward = backward_range(extent, begin, end, stride);
  const auto number = [&](Dim dim) { return scalar_of(b, dim, DType::i64); };
  const Value descends = b.apply(Op::less, number(step), 0);
  const auto chosen = [&](Dim Range::* field) {
    return b.apply(Op::select, {descends, number(backward.*field), number(forward.*field)});
  };
  const Value counter = b.cast(positions(b, to_count(b, chosen(&Range::size), extent)), DType::i64);
  return b.gather(x, b.apply(Op::add, {chosen(&Range::start), b.apply(Op::mul, {counter, number(step)})}), axis);
}

Value slice_at(Builder& b, Value x, int64_t axis, Dim index) {
  const Dim extent = b.shape(x)[axis];
  const Dim near = moderated(index);
  Shape room = {near + extent, extent - 1 - near};
  std::erase_if(room, [](Dim dim) { return !dim.is_constant(); });  // The slice itself checks those.
  require_not_negative(b, room,
                       fmt::format("the index {} is outside an axis of {}", index.to_string(), extent.to_string()));
  return b.slice(x, axis, from_start(near, extent), 1);
}

Value strided_slice(Builder& b, Value x, const StridedSlice& slice) {
  const size_t entries = slice.begin.size();
  require(slice.end.size() == entries && slice.strides.size() == entries && entries < 32,
          "begin, end and strides must be equally long");
  const uint32_t used = (1U << entries) - 1;
  require(std::popcount(slice.ellipsis_mask & used) <= 1, "a slice may have one ellipsis at most");
  const int64_t named_axes = std::popcount(used & ~slice.ellipsis_mask & ~slice.new_axis_mask);
  const Shape input = b.shape(x);
  require(named_axes <= std::ssize(input), "the slice names {} axes of {}", named_axes, to_string(input));

  Shape result;
  int64_t axis = 0;
  const auto keep_axes = [&](int64_t count) {
    for (; count > 0; --count) result.push_back(input[axis++]);
  };
  for (size_t i = 0; i < entries; ++i) {
    const auto has = [&](uint32_t mask) { return (mask >> i & 1U) != 0; };
    if (has(slice.ellipsis_mask)) {
      keep_axes(std::ssize(input) - named_axes);
    } else if (has(slice.new_axis_mask)) {
      result.emplace_back(1);
    } else if (has(slice.shrink_axis_mask)) {
      x = slice_at(b, x, axis++, has(slice.begin_mask) ? 0 : slice.begin[i]);
    } else {
      const auto bound = [&](uint32_t open, Dim index) { return has(open) ? Bound() : index; };
      x = slice_axis(b, x, axis, bound(slice.begin_mask, slice.begin[i]), bound(slice.end_mask, slice.end[i]),
                     slice.strides[i]);
      result.push_back(b.shape(x)[axis++]);
    }
  }
  keep_axes(std::ssize(input) - axis);
  return b.reshape(x, result);
}

Value move_axis(Builder& b, Value x, int64_t from, int64_t to) {
  Ints axes = iota(b.rank(x));
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return b.transpose(x, axes);
}

Value tile(Builder& b, Value x, const Shape& multiples) {
  require(std::ssize(multiples) == b.rank(x), "tiling needs one multiple for each of the {} axes", b.rank(x));
  Shape once;
  Shape repeated;
  Shape result;
  for (size_t axis = 0; axis < multiples.size(); ++axis) {
    const Dim extent = b.shape(x)[axis];
    once.insert(once.end(), {1, extent});
    repeated.insert(repeated.end(), {multiples[axis], extent});
    result.push_back(extent * multiples[axis]);
  }
  return b.reshape(b.broadcast(b.reshape(x, once), repeated), result);
}

Value stack(Builder& b, Values parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to stack");
  axis = normalize_axis(axis, b.rank(parts[0]) + 1);
  for (Value& part : parts) part = b.reshape(part, with_unit_axis(b.shape(part), axis));
  return b.concat(std::move(parts), axis);
}

Value mirror_pad(Builder& b, Value x, const Shape& before, const Shape& after, bool repeat_edge) {
  const int64_t skipped = repeat_edge ? 0 : 1;
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const Dim extent = b.shape(x)[axis];
    Values parts = {x};
    if (before[axis] != 0) parts.insert(parts.begin(), b.slice(x, axis, before[axis] - 1 + skipped, before[axis], -1));
    if (after[axis] != 0) parts.push_back(b.slice(x, axis, extent - 1 - skipped, after[axis], -1));
    x = b.concat(std::move(parts), axis);
  }
  return x;
}

Value dilate(Builder& b, Value x, const Shape& dilations, double filler) {
  const int64_t rank = b.rank(x);
  require(std::ssize(dilations) == rank, "it needs one dilation for each of the {} axes", rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    require_not_negative(b, {dilations[axis] - 1}, "the dilations must be positive, not " + to_string(dilations));
    Shape shape = b.shape(x);
    if (dilations[axis] == 1 || shape[axis] == 0 || shape[axis] == 1) continue;
    PadAttrs gaps{Shape(rank + 1, 0), Shape(rank + 1, 0), filler};
    gaps.after[axis + 1] = dilations[axis] - 1;
    x = b.emit(Op::pad, {b.reshape(x, with_unit_axis(shape, axis + 1))}, gaps);
    shape[axis] = shape[axis] * dilations[axis];
    x = b.slice(b.reshape(x, shape), axis, 0, max(shape[axis] - gaps.after[axis + 1], 0));
  }
  return x;
}

Value gather_batches(Builder& b, Value data, Value indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes == 0) return b.gather(data, indices, axis);
  const Shape from = b.shape(data);
  Shape picks = b.shape(indices);
  require(batch_axes > 0 && batch_axes <= std::min(axis, std::ssize(picks)) &&
              may_agree({from.begin(), from.begin() + batch_axes}, {picks.begin(), picks.begin() + batch_axes}),
          "{} and {} do not share {} batch axes before axis {}", to_string(from), to_string(picks), batch_axes, axis);
  std::copy_n(from.begin(), batch_axes, picks.begin());
  indices = b.ensure_shape(indices, picks);
  const auto count = [](auto first, auto last) { return element_count(Shape(first, last)); };
  const Dim batches = count(from.begin(), from.begin() + batch_axes);
  const Dim outer = count(from.begin() + batch_axes, from.begin() + axis);
  const Dim inner = count(from.begin() + axis + 1, from.end());
  const Dim each = count(picks.begin() + batch_axes, picks.end());
  Shape result(from.begin(), from.begin() + axis);
  result.insert(result.end(), picks.begin() + batch_axes, picks.end());
  result.insert(result.end(), from.begin() + axis + 1, from.end());

  // The batches are laid end to end, so an index must be checked before it can reach a neighbour.
  const Value index = b.reshape(checked_indices(b, indices, from[axis]), {batches, each});
  const Value starts = b.apply(Op::mul, {positions(b, batches, 1), scalar_of(b, from[axis], DType::i32)});
  const Value rows =
      regroup(b, data, {batches, outer, from[axis], inner}, {1, 0, 2, 3}, {outer, batches * from[axis], inner});
  const Value picked = b.gather(rows, b.apply(Op::add, {index, starts}), 1);
  return b.reshape(b.transpose(picked, {1, 0, 2, 3}), result);
}

Value depth_to_space(Builder& b, Value image, int64_t block) {
  const Shape& s = image_shape(b, image);
  const Dim channels = exact_quotient(b, exact_quotient(b, s[3], block), block);
  return regroup(b, image, {s[0], s[1], s[2], block, block, channels}, {0, 1, 3, 2, 4, 5},
                 {s[0], s[1] * block, s[2] * block, channels});
}

Value space_to_depth(Builder& b, Value image, int64_t block) {
  const Shape& s = image_shape(b, image);
  const Dim height = exact_quotient(b, s[1], block);
  const Dim width = exact_quotient(b, s[2], block);
  return regroup(b, image, {s[0], height, block, width, block, s[3]}, {0, 1, 3, 2, 4, 5},
                 {s[0], height, width, s[3] * block * block});
}

Value space_to_batch(Builder& b, Value x, const Shape& block) {
  require(std::ssize(block) < b.rank(x), "the block {} has too many axes", to_string(block));
  // One axis at a time, from the last: each puts its offset within the block in front of the batch.
  for (int64_t axis = std::ssize(block); axis >= 1; --axis) {
    Shape split = b.shape(x);
    split[axis] = exact_quotient(b, split[axis], block[axis - 1]);
    Shape merged = split;
    merged[0] = merged[0] * block[axis - 1];
    split.insert(split.begin() + axis + 1, block[axis - 1]);
    Ints order = iota(std::ssize(split));
    std::rotate(order.begin(), order.begin() + axis + 1, order.begin() + axis + 2);
    x = regroup(b, x, split, order, merged);
  }
  return x;
}

Value batch_to_space(Builder& b, Value x, const Shape& block, const Shape& before, const Shape& after) {
  require(std::ssize(block) < b.rank(x), "the block {} has too many axes", to_string(block));
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    Shape split = b.shape(x);
    split[0] = exact_quotient(b, split[0], block[axis - 1]);
    Shape merged = split;
    merged[axis] = merged[axis] * block[axis - 1];
    split.insert(split.begin(), block[axis - 1]);
    Ints order = iota(std::ssize(split));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 2);
    x = regroup(b, x, split, order, merged);
  }
  for (int64_t i = 0; i < std::ssize(block); ++i)
    x = b.slice(x, i + 1, before[i], b.shape(x)[i + 1] - before[i] - after[i]);
  return x;
}

}  // namespace kiln
