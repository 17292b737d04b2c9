#include "import/common/interpolation.h"

#include "import/common/dimensions.h"
#include "import/common/resampling.h"

namespace kiln {
namespace {

/// Each combination of taps becomes nodes of its own.
constexpr int64_t kMostCorners = 1024;

}  // namespace

Value nearest_inside(Builder& b, Value place, Dim extent) {
  return b.apply(Op::min, {b.apply(Op::max, b.cast(place, DType::i32), 0), scalar_of(b, extent - 1, DType::i32)});
}

Taps linear_taps(Builder& b, Value position) {
  const Value below = b.apply(Op::floor, {position});
  const Value fraction = b.apply(Op::sub, {position, below});
  return {{below, b.apply(Op::sub, {b.scalar(b.dtype(position), 1), fraction})},
          {b.apply(Op::add, below, 1), fraction}};
}

Taps cubic_taps(Builder& b, Value position, double a) {
  const Value below = b.apply(Op::floor, {position});
  const Value fraction = b.apply(Op::sub, {position, below});
  Taps taps;
  for (int offset = -1; offset <= 2; ++offset) {
    const Value distance = b.apply(Op::abs, {b.apply(Op::sub, fraction, offset)});
    taps.push_back({b.apply(Op::add, below, offset), cubic_weight(b, distance, a)});
  }
  return taps;
}

Value sample_points(Builder& b, Value images, Value image_numbers, const std::vector<Taps>& taps, Beyond beyond,
                    Op combiner) {
  const Shape shape = b.shape(images);
  const DType dtype = b.dtype(images);
  const Value pixels = b.reshape(images, {element_count({shape.begin(), shape.end() - 1}), shape.back()});
  const auto for_all_channels = [&](Value x) {
    Shape extended = b.shape(x);
    extended.emplace_back(1);
    return b.reshape(x, extended);
  };
  const auto fold = [&](std::optional<Value>& total, Op op, Value x) { total = total ? b.apply(op, {*total, x}) : x; };
  Ints counts;
  for (const Taps& along_axis : taps) counts.push_back(std::ssize(along_axis));
  if (product(counts) > kMostCorners) unsupported("it mixes more than {} pixels; use a simpler mode", kMostCorners);

  std::optional<Value> result;
  for_each_index(counts, [&](const Ints& corner) {
    Value row = b.cast(image_numbers, DType::i64);
    std::optional<Value> weight;
    std::optional<Value> is_inside;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const Tap& tap = taps[axis][corner[axis]];
      const Value index = nearest_inside(b, tap.place, shape[axis + 1]);
      row = b.apply(Op::mul, {row, scalar_of(b, shape[axis + 1], DType::i64)});
      row = b.apply(Op::add, {row, b.cast(index, DType::i64)});
      if (tap.weight) fold(weight, Op::mul, *tap.weight);
      if (beyond == Beyond::zero)
        fold(is_inside, Op::min, b.apply(Op::equal, {b.cast(index, b.dtype(tap.place)), tap.place}));
    }
    Value term = b.gather(pixels, row, 0);
    if (weight) term = b.apply(Op::mul, {term, for_all_channels(b.cast(*weight, dtype))});
    if (is_inside) term = b.apply(Op::select, {for_all_channels(*is_inside), term, b.scalar(dtype, 0)});
    fold(result, combiner, term);
  });
  return result.value();
}

}  // namespace kiln
