#include "import/common/integer_images.h"

#include <algorithm>
#include <cmath>

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/fixed_point.h"
#include "import/common/indexing.h"

namespace kiln {
namespace {

constexpr int kFractionBits = 10;
constexpr int64_t kPixel = 1 << kFractionBits;

Value folded(Builder& b, Value value) {
  std::optional<Tensor> content = evaluate_constant(b.graph(), value);
  return content ? b.constant(*std::move(content)) : value;
}

/// The two input positions that each output position along one axis lies between.
struct Neighbours {
  int64_t axis;
  Value below{};
  Value above{};
  Value fractions{};  ///< How far past `below`, in pixels, laid along the axis.

  /// `coordinates` is a vector of floats, in pixels.
  Neighbours(Builder& b, Value image, int64_t image_axis, Value coordinates) : axis(image_axis) {
    const Value last = scalar_of(b, b.shape(image)[axis] - 1, DType::i32);
    const auto inside = [&](Op rounding) {
      const Value index = b.cast(b.apply(rounding, {coordinates}), DType::i32);
      return folded(b, b.apply(Op::min, {b.apply(Op::max, index, 0), last}));
    };
    below = inside(Op::floor);
    above = inside(Op::ceil);
    Shape along_axis(4, 1);
    along_axis[axis] = b.shape(coordinates)[0];
    fractions = folded(b, b.reshape(b.apply(Op::sub, {coordinates, b.cast(below, b.dtype(coordinates))}), along_axis));
  }
};

Value pixels_at(Builder& b, Value image, Value indices, int64_t axis) {
  const Tensor* known = b.graph().constant(indices);
  return known != nullptr ? b.gather(image, known->integers(), axis) : b.gather(image, indices, axis);
}

/// How many steps lie between the first and the last position, in the input and in the output.
std::pair<Dim, Dim> spans(Builder& b, Value image, const ResizeAttrs& resize, int64_t axis) {
  const Dim outputs = resize.size[axis - 1];
  const Dim inset = resize.coordinates == Coordinates::align_corners ? is_negative(1 - outputs) : 0;
  return {b.shape(image)[axis] - inset, outputs - inset};
}

/// The step is rounded first, so its error grows along the axis.
Neighbours fixed_point_neighbours(Builder& b, Value image, const ResizeAttrs& resize, int64_t axis) {
  const auto [inputs, outputs] = spans(b, image, resize, axis);
  const Dim step = floor_div(inputs * kPixel + floor_div(outputs, 2), outputs);
  const Dim first = resize.coordinates == Coordinates::half_pixel ? floor_div(step, 2) - kPixel / 2 : 0;
  const Value counter = b.cast(positions(b, resize.size[axis - 1]), DType::i64);
  const Value travelled = b.apply(Op::mul, {counter, scalar_of(b, step, DType::i64)});
  const Value units = b.apply(Op::add, {travelled, scalar_of(b, first, DType::i64)});
  return {b, image, axis, b.apply(Op::mul, b.cast(units, DType::f64), 1.0 / kPixel)};
}

Neighbours float_neighbours(Builder& b, Value image, const ResizeAttrs& resize, int64_t axis) {
  const auto [inputs, outputs] = spans(b, image, resize, axis);
  // In float32, a division by a constant would become a multiplication, which rounds differently.
  const auto wide = [&](Dim dim) { return b.cast(scalar_of(b, dim, DType::i64), DType::f64); };
  const Value scale = b.cast(b.apply(Op::div, {wide(inputs), wide(outputs)}), DType::f32);
  const double shift = resize.coordinates == Coordinates::half_pixel ? 0.5 : 0;
  const Value centres = b.apply(Op::add, b.cast(positions(b, resize.size[axis - 1]), DType::f32), shift);
  return {b, image, axis, b.apply(Op::sub, b.apply(Op::mul, {centres, scale}), shift)};
}

/// The result has `kFractionBits` more bits than the operand.
Value interpolate(Builder& b, Value x, const Neighbours& neighbours) {
  const DType dtype = DType::i32;
  const Value first = b.cast(pixels_at(b, x, neighbours.below, neighbours.axis), dtype);
  const Value second = b.cast(pixels_at(b, x, neighbours.above, neighbours.axis), dtype);
  const Value fractions = folded(b, b.cast(b.apply(Op::mul, neighbours.fractions, kPixel), dtype));
  const Value rise = b.apply(Op::mul, {b.apply(Op::sub, {second, first}), fractions});
  return b.apply(Op::add, {b.apply(Op::shift_left, first, kFractionBits), rise});
}

}  // namespace

Value rounded_average_pool(Builder& b, Value image, const WindowAttrs& window) {
  const Value sums = b.emit(Op::sum_pool, {b.cast(image, DType::i32)}, window);

  // Vectors have no integer division. A mean is either a tie or at least half a cell's share away from one, so with
  // a quarter of a share added it rounds rightly, provided that the float's errors are smaller than that.
  const auto cells = static_cast<double>(product(window.size));
  const DType real = cells * highest_of(b.dtype(image)) < 0x1p20 ? DType::f32 : DType::f64;
  Value count = b.scalar(real, cells);
  if (window.pad_before != Shape{0, 0} || window.pad_after != Shape{0, 0}) {
    const Value ones = b.filled(DType::i32, {1, b.shape(image)[1], b.shape(image)[2], 1}, 1);
    count = b.cast(b.emit(Op::sum_pool, {ones}, window), real);
  }
  const Value mean = b.apply(Op::div, {b.cast(sums, real), count});
  return b.cast(away_from_zero(b, mean, 0.5 + 0.25 / cells), DType::i32);
}

Value resize_in_fixed_point(Builder& b, Value image, const ResizeAttrs& resize) {
  // Width first, so that the larger second step of an enlargement reads whole rows.
  const Value rows = interpolate(b, image, fixed_point_neighbours(b, image, resize, 2));
  const Neighbours vertical = fixed_point_neighbours(b, image, resize, 1);
  const auto is_negative = [&](Value x) { return b.cast(b.apply(Op::less, x, 0), DType::i32); };
  const auto coarser = [&](Value x) { return b.apply(Op::shift_right, x, kFractionBits); };
  if (size_of(b.dtype(image)) == 1) {
    const Value sums = interpolate(b, rows, vertical);
    const Value rounded = b.apply(Op::add, b.apply(Op::sub, {sums, is_negative(sums)}), 0.5 * kPixel * kPixel);
    return b.cast(b.apply(Op::shift_right, rounded, 2 * kFractionBits), b.dtype(image));
  }
  // The sums of 16-bit pixels outgrow int32, so they are kept as high * kPixel + low.
  const Value high = interpolate(b, coarser(rows), vertical);
  const Value low = interpolate(b, b.apply(Op::bit_and, rows, kPixel - 1), vertical);
  const Value below_half = b.apply(Op::sub, {low, is_negative(b.apply(Op::add, {high, coarser(low)}))});
  return b.cast(coarser(b.apply(Op::add, {high, coarser(b.apply(Op::add, below_half, 0.5 * kPixel * kPixel))})),
                b.dtype(image));
}

Value resize_in_float(Builder& b, Value image, const ResizeAttrs& resize) {
  struct Side {
    Value indices;
    Value weight;
  };
  const auto sides = [&](const Neighbours& neighbours) {
    const Value fraction = neighbours.fractions;
    const Value rest = b.apply(Op::sub, {b.scalar(DType::f32, 1), fraction});
    return std::array{Side{neighbours.below, rest}, Side{neighbours.above, fraction}};
  };
  const Neighbours rows = float_neighbours(b, image, resize, 1);
  const Neighbours columns = float_neighbours(b, image, resize, 2);

  // Every product and sum rounds, so none of them may be regrouped.
  Values terms;
  for (const Side& column : sides(columns)) {
    const Value strip = pixels_at(b, image, column.indices, 2);
    for (const Side& row : sides(rows)) {
      const Value pixels = b.cast(pixels_at(b, strip, row.indices, 1), DType::f32);
      terms.push_back(b.apply(Op::mul, {b.apply(Op::mul, {pixels, row.weight}), column.weight}));
    }
  }
  Value sum = terms[0];
  for (const Value term : std::span(terms).subspan(1)) sum = b.apply(Op::add, {sum, term});
  return b.cast(b.apply(Op::add, sum, 0.5), b.dtype(image));
}

}  // namespace kiln
