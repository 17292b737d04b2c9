#include "import/common/resampling.h"

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/interpolation.h"

namespace kiln {
namespace {

Value as_float(Builder& b, Dim dim) { return b.cast(scalar_of(b, dim, DType::i64), DType::f32); }

Value counting(Builder& b, Dim count, int64_t unit_axes = 0) {
  return b.cast(positions(b, count, unit_axes), DType::f32);
}

/// Old pixels for each new one.
Value pixel_ratio(Builder& b, Dim from, Dim to, Coordinates coordinates) {
  require_not_negative(b, {from - 1, to - 1}, "cannot resize to or from nothing");
  const Dim inset = coordinates == Coordinates::align_corners ? min(to - 1, 1) : 0;
  return b.apply(Op::div, {as_float(b, from - inset), as_float(b, to - inset)});
}

Value bicubic_along(Builder& b, Value image, int64_t axis, Dim extent, Coordinates coordinates) {
  constexpr double kSteps = 1024;
  const bool is_centred = coordinates == Coordinates::half_pixel;
  const Dim source = b.shape(image)[axis];
  const double shift = is_centred ? 0.5 : 0;
  const Value centres = b.apply(Op::add, counting(b, extent, 3 - axis), shift);
  const Value place = b.apply(Op::sub, b.apply(Op::mul, {centres, pixel_ratio(b, source, extent, coordinates)}), shift);
  const Value whole = b.apply(Op::floor, {place});
  const Value fraction =
      b.apply(Op::div, b.apply(Op::round, {b.apply(Op::mul, b.apply(Op::sub, {place, whole}), kSteps)}), kSteps);

  Values weights;
  Values pixels;
  Value total = b.scalar(DType::f32, 0);
  for (int tap = -1; tap <= 2; ++tap) {
    const Value wanted = b.apply(Op::add, whole, tap);
    const Value index = nearest_inside(b, wanted, source);
    Value weight = cubic_weight(b, b.apply(Op::abs, {b.apply(Op::sub, fraction, tap)}), is_centred ? -0.5 : -0.75);
    if (is_centred)
      weight = b.apply(Op::mul, {weight, b.cast(b.apply(Op::equal, {b.cast(index, DType::f32), wanted}), DType::f32)});
    total = b.apply(Op::add, {total, weight});
    weights.push_back(weight);
    pixels.push_back(b.gather(image, b.reshape(index, {extent}), axis));
  }
  const auto term = [&](size_t tap) {
    return b.apply(Op::mul, {pixels[tap], b.apply(Op::div, {weights[tap], total})});
  };
  Value sum = term(0);
  for (size_t tap = 1; tap < pixels.size(); ++tap) sum = b.apply(Op::add, {sum, term(tap)});
  return sum;
}

/// Where the points of each box lie along one axis: [boxes, points].
struct Samples {
  Value low;
  Value high;
  Value fraction;
  Value is_inside;

  Samples(Builder& b, Value first, Value last, Dim points, Dim extent, Sampling sampling) {
    const Value end = as_float(b, extent - 1);
    const Value gaps = as_float(b, points - 1);
    const Value step = b.apply(Op::div, {b.apply(Op::mul, {b.apply(Op::sub, {last, first}), end}), gaps});
    // Whether a point on the edge is inside hangs on the last bit, so the order of these operations matters.
    const Value spread =
        b.apply(Op::add, {b.apply(Op::mul, {first, end}), b.apply(Op::mul, {counting(b, points), step})});
    const Value middle = b.apply(Op::mul, {b.apply(Op::mul, b.apply(Op::add, {first, last}), 0.5), end});
    const Value place = b.apply(Op::select, {b.apply(Op::equal, gaps, 0), middle, spread});
    const Value whole = b.apply(Op::floor, {sampling == Sampling::linear ? place : b.apply(Op::add, place, 0.5)});
    low = nearest_inside(b, whole, extent);
    high = nearest_inside(b, b.apply(Op::ceil, {place}), extent);
    fraction = b.apply(Op::sub, {place, whole});
    is_inside = b.apply(Op::equal, {b.apply(Op::min, {b.apply(Op::max, place, 0), end}), place});
  }
};

Value blend(Builder& b, Value from, Value to, Value fraction) {
  return b.apply(Op::add, {from, b.apply(Op::mul, {b.apply(Op::sub, {to, from}), fraction})});
}

}  // namespace

Value cubic_weight(Builder& b, Value distance, double a) {
  const Value near = polynomial(b, distance, {1, 0, -(a + 3), a + 2});
  const Value far = polynomial(b, b.apply(Op::min, distance, 2), {-4 * a, 8 * a, -5 * a, a});
  return b.apply(Op::select, {b.apply(Op::less, distance, 1), near, far});
}

Value resize_bicubic(Builder& b, Value image, const Shape& size, Coordinates coordinates) {
  return bicubic_along(b, bicubic_along(b, image, 2, size[1], coordinates), 1, size[0], coordinates);
}

Value resize_area(Builder& b, Value image, const Shape& size, Coordinates coordinates) {
  for (const int64_t axis : {1, 2}) {
    const Dim source = b.shape(image)[axis];
    const Value ratio = pixel_ratio(b, source, size[axis - 1], coordinates);
    const Value place = counting(b, size[axis - 1], 1);
    const Value left = counting(b, source);
    const Value end = b.apply(Op::mul, {b.apply(Op::add, place, 1), ratio});
    // The last pixel stands for all that lies beyond it.
    const Value is_last = b.apply(Op::equal, {left, as_float(b, source - 1)});
    const Value stop = b.apply(Op::select, {is_last, end, b.apply(Op::min, {end, b.apply(Op::add, left, 1)})});
    const Value shared = b.apply(Op::sub, {stop, b.apply(Op::max, {b.apply(Op::mul, {place, ratio}), left})});
    image = mix_pixels(b, image, axis, b.apply(Op::div, {b.apply(Op::max, shared, 0), ratio}));
  }
  return image;
}

Value mix_pixels(Builder& b, Value image, int64_t axis, Value weights) {
  Shape shape = b.shape(image);
  const Value rows = axis == 1 ? b.reshape(image, {shape[0], shape[1], shape[2] * shape[3]}) : image;
  shape[axis] = b.shape(weights)[0];
  return b.reshape(matmul(b, weights, rows, false, false), shape);
}

Value crop_and_resize(Builder& b, Value images, Value boxes, Value image_numbers, const Shape& size, Sampling sampling,
                      double outside) {
  const Shape shape = b.shape(images);
  const Dim count = b.shape(boxes)[0];
  require_not_negative(b, {shape[1] - 1, shape[2] - 1, size[0] - 1, size[1] - 1}, "cannot resize to or from nothing");
  boxes = b.ensure_shape(boxes, {count, 4});
  const Value image = b.cast(checked_indices(b, b.ensure_shape(image_numbers, {count}), shape[0]), DType::i64);
  const auto along = [&](int64_t axis) {
    return Samples(b, b.slice(boxes, 1, axis, 1), b.slice(boxes, 1, axis + 2, 1), size[axis], shape[axis + 1],
                   sampling);
  };
  const Samples rows = along(0);
  const Samples columns = along(1);
  const auto down = [&](Value x) { return b.reshape(x, {count, size[0], 1, 1}); };
  const auto across = [&](Value x) { return b.reshape(x, {count, 1, size[1], 1}); };

  const Value pixels = b.reshape(images, {shape[0] * shape[1] * shape[2], shape[3]});
  const auto read = [&](Value row, Value column) {
    const auto within = [&](Value outer, Dim extent, Value inner) {
      return b.apply(Op::add, {b.apply(Op::mul, {outer, scalar_of(b, extent, DType::i64)}), b.cast(inner, DType::i64)});
    };
    const Value places =
        within(within(b.reshape(image, {count, 1, 1, 1}), shape[1], down(row)), shape[2], across(column));
    return b.gather(pixels, b.reshape(places, {count, size[0], size[1]}), 0);
  };
  const auto read_row = [&](Value row) {
    const Value left = read(row, columns.low);
    return blend(b, left, read(row, columns.high), across(columns.fraction));
  };
  Value sampled = sampling == Sampling::linear ? read_row(rows.low) : read(rows.low, columns.low);
  if (sampling == Sampling::linear) sampled = blend(b, sampled, read_row(rows.high), down(rows.fraction));
  const Value is_inside = b.apply(Op::min, {down(rows.is_inside), across(columns.is_inside)});
  return b.apply(Op::select, {is_inside, sampled, b.scalar(DType::f32, outside)});
}

}  // namespace kiln
