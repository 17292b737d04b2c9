#include "import/common/integer_images.h"

#include <algorithm>
#include <cmath>

#include "import/common/fixed_point.h"
#include "ir/composites.h"

namespace kiln {
namespace {

constexpr int kFractionBits = 10;
constexpr int64_t kPixel = 1 << kFractionBits;

/// The two input positions that each output position along one axis lies between.
struct Neighbours {
  int64_t axis;
  Ints below{};
  Ints above{};
  std::vector<double> fractions{};  ///< How far past `below`, in pixels.

  Neighbours(int64_t image_axis, int64_t extent, const auto& positions) : axis(image_axis) {
    const auto inside = [&](double index) { return std::clamp<int64_t>(static_cast<int64_t>(index), 0, extent - 1); };
    for (const double position : positions) {
      below.push_back(inside(std::floor(position)));
      above.push_back(inside(std::ceil(position)));
      fractions.push_back(position - static_cast<double>(below.back()));
    }
  }

  /// The fractions in units of which a pixel has `units`, laid along the axis.
  Value fraction(Builder& b, DType dtype, double units) const {
    std::vector<double> values = fractions;
    for (double& value : values) value *= units;
    Ints extents(4, 1);
    extents[axis] = std::ssize(values);
    return b.constant(Tensor::of_reals(dtype, extents, values));
  }
};

/// The step is rounded first, so its error grows along the axis.
std::vector<double> fixed_point_coordinates(const ResizeAttrs& resize, int64_t input_extent, int64_t output_extent) {
  const int64_t inset = resize.coordinates == Coordinates::align_corners && output_extent > 1 ? 1 : 0;
  const int64_t step = (kPixel * (input_extent - inset) + (output_extent - inset) / 2) / (output_extent - inset);
  const int64_t first = resize.coordinates == Coordinates::half_pixel ? step / 2 - kPixel / 2 : 0;
  std::vector<double> positions(output_extent);
  for (int64_t i = 0; i < output_extent; ++i) positions[i] = static_cast<double>(first + i * step) / kPixel;
  return positions;
}

Neighbours neighbours_along(Builder& b, Value image, const ResizeAttrs& resize, int64_t axis, const auto& coordinates) {
  const int64_t extent = b.shape(image)[axis].constant();
  return {axis, extent, coordinates(resize, extent, resize.size[axis - 1].constant())};
}

/// The result has `kFractionBits` more bits than the operand.
Value interpolate(Builder& b, Value x, const Neighbours& neighbours, DType dtype) {
  const Value first = b.cast(b.gather(x, neighbours.below, neighbours.axis), dtype);
  const Value second = b.cast(b.gather(x, neighbours.above, neighbours.axis), dtype);
  const Value rise = b.apply(Op::mul, {b.apply(Op::sub, {second, first}), neighbours.fraction(b, dtype, kPixel)});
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
  const DType wide = size_of(b.dtype(image)) == 1 ? DType::i32 : DType::i64;
  // Width first, so that the larger second step of an enlargement reads whole rows.
  const Value rows = interpolate(b, image, neighbours_along(b, image, resize, 2, fixed_point_coordinates), DType::i32);
  const Value sums = interpolate(b, rows, neighbours_along(b, image, resize, 1, fixed_point_coordinates), wide);
  const Value below_half = b.apply(Op::sub, {sums, b.cast(b.apply(Op::less, sums, 0), wide)});
  const Value rounded = b.apply(Op::add, below_half, 0.5 * kPixel * kPixel);
  return b.cast(b.apply(Op::shift_right, rounded, 2 * kFractionBits), b.dtype(image));
}

Value resize_in_float(Builder& b, Value image, const ResizeAttrs& resize) {
  struct Side {
    const Ints& indices;
    Value weight;
  };
  const auto sides = [&](const Neighbours& neighbours) {
    const Value fraction = neighbours.fraction(b, DType::f32, 1);
    const Value rest = b.apply(Op::sub, {b.scalar(DType::f32, 1), fraction});
    return std::array{Side{neighbours.below, rest}, Side{neighbours.above, fraction}};
  };
  const Neighbours rows = neighbours_along(b, image, resize, 1, resize_coordinates);
  const Neighbours columns = neighbours_along(b, image, resize, 2, resize_coordinates);

  // Every product and sum rounds, so none of them may be regrouped.
  Values terms;
  for (const Side& column : sides(columns)) {
    const Value strip = b.gather(image, column.indices, 2);
    for (const Side& row : sides(rows)) {
      const Value pixels = b.cast(b.gather(strip, row.indices, 1), DType::f32);
      terms.push_back(b.apply(Op::mul, {b.apply(Op::mul, {pixels, row.weight}), column.weight}));
    }
  }
  Value sum = terms[0];
  for (const Value term : std::span(terms).subspan(1)) sum = b.apply(Op::add, {sum, term});
  return b.cast(b.apply(Op::add, sum, 0.5), b.dtype(image));
}

}  // namespace kiln
