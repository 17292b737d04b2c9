#include "import/common/movement.h"

#include <algorithm>
#include <bit>

#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "support/text.h"

namespace kiln {
namespace {

struct Range {
  int64_t start;
  int64_t size;
};

/// Python's rules: negative bounds count from the end, bounds are clamped, and an absent one is open.
Range slice_range(int64_t extent, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = extent + lowest;
  const auto bound = [&](int64_t index) { return std::clamp(index < 0 ? index + extent : index, lowest, highest); };
  const int64_t start = begin ? bound(*begin) : (step > 0 ? lowest : highest);
  const int64_t stop = end ? bound(*end) : (step > 0 ? highest : lowest);
  return {start, std::max<int64_t>(ceil_div(stop - start, step), 0)};
}

Dim exact_quotient(Dim extent, int64_t block) {
  require(block > 0, "the block size must be positive, not {}", block);
  const Dim quotient = floor_div(extent, block);
  require(quotient * block == extent, "an axis of {} does not divide into blocks of {}", extent.to_string(), block);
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
      const int64_t extent = input[axis].constant();
      const int64_t index = has(slice.begin_mask) ? 0 : slice.begin[i];
      require(index >= -extent && index < extent, "the index {} is outside an axis of {}", index, extent);
      x = b.slice(x, axis++, floor_mod(index, extent), 1);
    } else {
      require(slice.strides[i] != 0, "a slice's step is 0");
      const auto bound = [&](uint32_t open, int64_t index) { return has(open) ? std::nullopt : std::optional(index); };
      const auto [start, size] = slice_range(input[axis].constant(), bound(slice.begin_mask, slice.begin[i]),
                                             bound(slice.end_mask, slice.end[i]), slice.strides[i]);
      x = b.slice(x, axis++, start, size, slice.strides[i]);
      result.emplace_back(size);
    }
  }
  keep_axes(std::ssize(input) - axis);
  return b.reshape(x, result);
}

Value tile(Builder& b, Value x, const Ints& multiples) {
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

Value mirror_pad(Builder& b, Value x, const Ints& before, const Ints& after, bool repeat_edge) {
  const int64_t skipped = repeat_edge ? 0 : 1;
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const Dim extent = b.shape(x)[axis];
    Values parts = {x};
    if (before[axis] != 0)
      parts.insert(parts.begin(), b.slice(x, axis, Dim(before[axis]) - 1 + skipped, before[axis], -1));
    if (after[axis] != 0) parts.push_back(b.slice(x, axis, extent - 1 - skipped, after[axis], -1));
    x = b.concat(std::move(parts), axis);
  }
  return x;
}

Value dilate(Builder& b, Value x, const Ints& dilations, double filler) {
  const int64_t rank = b.rank(x);
  require(std::ssize(dilations) == rank, "it needs one dilation for each of the {} axes", rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    require(dilations[axis] > 0, "the dilations must be positive, not {}", to_string(dilations));
    Shape shape = b.shape(x);
    if (dilations[axis] == 1 || shape[axis] == 0 || shape[axis] == 1) continue;
    PadAttrs gaps{Shape(rank + 1, 0), Shape(rank + 1, 0), filler};
    gaps.after[axis + 1] = dilations[axis] - 1;
    x = b.emit(Op::pad, {b.reshape(x, with_unit_axis(shape, axis + 1))}, gaps);
    shape[axis] = shape[axis] * dilations[axis];
    x = b.slice(b.reshape(x, shape), axis, 0, shape[axis] - gaps.after[axis + 1]);
  }
  return x;
}

Value gather_batches(Builder& b, Value data, Value indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes == 0) return b.gather(data, indices, axis);
  const Shape from = b.shape(data);
  const Shape picks = b.shape(indices);
  require(batch_axes > 0 && batch_axes <= std::min(axis, std::ssize(picks)) &&
              std::equal(from.begin(), from.begin() + batch_axes, picks.begin()),
          "{} and {} do not share {} batch axes before axis {}", to_string(from), to_string(picks), batch_axes, axis);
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
  const Value starts = b.apply(Op::mul, positions(b, batches, 1), static_cast<double>(from[axis].constant()));
  const Value rows =
      regroup(b, data, {batches, outer, from[axis], inner}, {1, 0, 2, 3}, {outer, batches * from[axis], inner});
  const Value picked = b.gather(rows, b.apply(Op::add, {index, starts}), 1);
  return b.reshape(b.transpose(picked, {1, 0, 2, 3}), result);
}

Value depth_to_space(Builder& b, Value image, int64_t block) {
  const Shape& s = image_shape(b, image);
  const Dim channels = exact_quotient(exact_quotient(s[3], block), block);
  return regroup(b, image, {s[0], s[1], s[2], block, block, channels}, {0, 1, 3, 2, 4, 5},
                 {s[0], s[1] * block, s[2] * block, channels});
}

Value space_to_depth(Builder& b, Value image, int64_t block) {
  const Shape& s = image_shape(b, image);
  const Dim height = exact_quotient(s[1], block);
  const Dim width = exact_quotient(s[2], block);
  return regroup(b, image, {s[0], height, block, width, block, s[3]}, {0, 1, 3, 2, 4, 5},
                 {s[0], height, width, s[3] * block * block});
}

Value space_to_batch(Builder& b, Value x, const Ints& block) {
  require(std::ssize(block) < b.rank(x), "the block {} has too many axes", to_string(block));
  // One axis at a time, from the last: each puts its offset within the block in front of the batch.
  for (int64_t axis = std::ssize(block); axis >= 1; --axis) {
    Shape split = b.shape(x);
    split[axis] = exact_quotient(split[axis], block[axis - 1]);
    Shape merged = split;
    merged[0] = merged[0] * block[axis - 1];
    split.insert(split.begin() + axis + 1, block[axis - 1]);
    Ints order = iota(std::ssize(split));
    std::rotate(order.begin(), order.begin() + axis + 1, order.begin() + axis + 2);
    x = regroup(b, x, split, order, merged);
  }
  return x;
}

Value batch_to_space(Builder& b, Value x, const Ints& block) {
  require(std::ssize(block) < b.rank(x), "the block {} has too many axes", to_string(block));
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    Shape split = b.shape(x);
    split[0] = exact_quotient(split[0], block[axis - 1]);
    Shape merged = split;
    merged[axis] = merged[axis] * block[axis - 1];
    split.insert(split.begin(), block[axis - 1]);
    Ints order = iota(std::ssize(split));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 2);
    x = regroup(b, x, split, order, merged);
  }
  return x;
}

}  // namespace kiln
