// Resizing and cropping. All but the nearest neighbour give float32, whatever they are given.
#include <limits>
#include <numbers>

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/resampling.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

Value float_image(Operation& op) { return op.cast(op.ranked(0, 4, "image"), DType::f32); }

Shape read_size(Operation& op, size_t index) {
  const Shape size = op.sizes(index, "size");
  require(size.size() == 2, "its size must be a height and a width, not {}", to_string(size));
  return size;
}

Coordinates read_coordinates(Operation& op) {
  const bool aligns_corners = op.attributes.flag("align_corners", false);
  const bool is_centred = op.attributes.flag("half_pixel_centers", false);
  require(!aligns_corners || !is_centred, "it sets both align_corners and half_pixel_centers");
  if (aligns_corners) return Coordinates::align_corners;
  return is_centred ? Coordinates::half_pixel : Coordinates::asymmetric;
}

void resize_bilinear(Operation& op) {
  op.give(op.emit(Op::resize, {float_image(op)}, ResizeAttrs{read_size(op, 1), read_coordinates(op)}));
}

void resize_nearest(Operation& op) {
  const Coordinates coordinates = read_coordinates(op);
  const Sampling sampling = coordinates == Coordinates::asymmetric ? Sampling::floor : Sampling::round_half_up;
  op.give(op.emit(Op::resize, {op.input()}, ResizeAttrs{read_size(op, 1), coordinates, sampling}));
}

template <Value (*Resize)(Builder&, Value, const Shape&, Coordinates)>
void resize_with(Operation& op) {
  const Value image = float_image(op);
  op.give(Resize(op, image, read_size(op, 1), read_coordinates(op)));
}

void lower_crop_and_resize(Operation& op) {
  const Sampling sampling =
      op.attributes.choice("method", {"bilinear", "nearest"}) == 0 ? Sampling::linear : Sampling::round_half_up;
  const Value images = float_image(op);
  op.give(crop_and_resize(op, images, op.ranked(1, 2, "boxes"), op.input(2), read_size(op, 3), sampling,
                          op.attributes.real("extrapolation_value", 0)));
}

Value zero_from(Builder& b, Value distance, double radius, Value weight) {
  return b.apply(Op::select, {b.apply(Op::less, distance, radius), weight, b.scalar(DType::f32, 0)});
}

Value lanczos(Builder& b, Value distance, double radius) {
  const Value angle = b.apply(Op::mul, b.apply(Op::max, distance, 1e-4), std::numbers::pi);
  const auto sinc = [&](Value x) { return b.apply(Op::div, {b.apply(Op::sin, {x}), x}); };
  const Value wave = sinc(angle);
  return zero_from(b, distance, radius, b.apply(Op::mul, {wave, sinc(b.apply(Op::div, angle, radius))}));
}

Value kernel_weight(Operation& op, Value distance) {
  enum Kernel : uint8_t { lanczos3, lanczos1, lanczos5, gaussian, box, triangle, keys, mitchell };
  switch (op.attributes.choice("kernel_type", {"lanczos3", "lanczos1", "lanczos5", "gaussian", "box", "triangle",
                                               "keyscubic", "mitchellcubic"})) {
    case lanczos1: return lanczos(op, distance, 1);
    case lanczos3: return lanczos(op, distance, 3);
    case lanczos5: return lanczos(op, distance, 5);
    case gaussian:
      return zero_from(op, distance, 1.5, op.apply(Op::exp, {op.apply(Op::mul, square(op, distance), -2)}));
    case box: return polynomial(op, sign(op, op.apply(Op::sub, distance, 0.5)), {0.5, -0.5});
    case triangle: return zero_from(op, distance, 1, polynomial(op, distance, {1, -1}));
    case keys: return cubic_weight(op, distance, -0.5);
    default: {
      const Value near = polynomial(op, distance, {8.0 / 9, 0, -2, 7.0 / 6});
      const Value far = polynomial(op, distance, {16.0 / 9, -10.0 / 3, 2, -7.0 / 18});
      return zero_from(op, distance, 2, op.apply(Op::select, {op.apply(Op::less, distance, 1), near, far}));
    }
  }
}

/// What `tf.image.resize` uses for antialiasing and for its wider kernels.
void scale_and_translate(Operation& op) {
  Value image = float_image(op);
  const Shape size = read_size(op, 1);
  const bool antialias = op.attributes.flag("antialias", true);
  const Value zero = op.scalar(DType::f32, 0);
  const Value one = op.scalar(DType::f32, 1);
  require_true(op, op.apply(Op::less, {zero, op.input(2)}), "its scale must be positive");
  const auto centres = [&](Dim count, int64_t unit_axes) {
    return op.apply(Op::add, op.cast(positions(op, count, unit_axes), DType::f32), 0.5);
  };
  for (const int64_t axis : {1, 2}) {
    const auto entry = [&](size_t index) { return op.slice(op.ensure_shape(op.input(index), {2}), 0, axis - 1, 1); };
    const Dim source = op.shape(image)[axis];
    const Value ratio = op.apply(Op::div, {one, entry(2)});
    const Value place = op.apply(
        Op::sub, {op.apply(Op::mul, {centres(size[axis - 1], 1), ratio}), op.apply(Op::mul, {entry(3), ratio})});
    const Value narrowing = antialias ? op.apply(Op::div, {one, op.apply(Op::max, ratio, 1)}) : one;
    const Value distance =
        op.apply(Op::abs, {op.apply(Op::mul, {op.apply(Op::sub, {centres(source, 0), place}), narrowing})});
    const Value weights = kernel_weight(op, distance);
    const Value total = op.reduce(Op::reduce_sum, weights, {1});
    const Value end = op.cast(scalar_of(op, source, DType::i64), DType::f32);
    const Value is_inside =
        op.apply(Op::min, {op.apply(Op::less_equal, {zero, place}), op.apply(Op::less_equal, {place, end})});
    const Value counts = op.apply(Op::min, {is_inside, logical_not(op, op.apply(Op::equal, total, 0))});
    image = mix_pixels(op, image, axis, op.apply(Op::select, {counts, op.apply(Op::div, {weights, total}), zero}));
  }
  op.give(image);
}

constexpr Lowering kLowerings[] = {
    {"CropAndResize", 4, lower_crop_and_resize},
    {"ResizeArea", 2, resize_with<resize_area>},
    {"ResizeBicubic", 2, resize_with<resize_bicubic>},
    {"ResizeBilinear", 2, resize_bilinear},
    {"ResizeNearestNeighbor", 2, resize_nearest, Takes::elements},
    {"ScaleAndTranslate", 4, scale_and_translate},
};

}  // namespace

Lowerings image_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
