// Operators on colours, which lie along the last axis.
#include "import/common/arithmetic.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

Values three_channels(Operation& op) {
  Shape shape = op.input_shape();
  require(!shape.empty(), "its image is a scalar");
  shape.back() = 3;
  const Value image = op.ensure_shape(op.input(), shape);
  const int64_t last = op.rank(image) - 1;
  return {op.slice(image, last, 0, 1), op.slice(image, last, 1, 1), op.slice(image, last, 2, 1)};
}

Value fraction_of(Builder& b, Value x) { return b.apply(Op::sub, {x, b.apply(Op::floor, {x})}); }

void rgb_to_hsv(Operation& op) {
  const Values rgb = three_channels(op);
  const auto extreme = [&](Op kind) { return op.apply(kind, {op.apply(kind, {rgb[0], rgb[1]}), rgb[2]}); };
  const Value value = extreme(Op::max);
  const Value chroma = op.apply(Op::sub, {value, extreme(Op::min)});
  // The strongest colour picks a third of the circle, and the other two the place within it.
  const auto sixths_near = [&](int strongest) {
    const Value lean = op.apply(Op::sub, {rgb[(strongest + 1) % 3], rgb[(strongest + 2) % 3]});
    return op.apply(Op::add, op.apply(Op::div, {lean, chroma}), 2 * strongest);
  };
  Value sixths = sixths_near(2);
  for (const int strongest : {1, 0})
    sixths = op.apply(Op::select, {op.apply(Op::equal, {rgb[strongest], value}), sixths_near(strongest), sixths});
  const Value zero = op.scalar(op.dtype(value), 0);
  const auto if_positive = [&](Value x, Value result) {
    return op.apply(Op::select, {op.apply(Op::less, {zero, x}), result, zero});
  };
  op.give(op.concat({if_positive(chroma, fraction_of(op, op.apply(Op::div, sixths, 6))),
                     if_positive(value, op.apply(Op::div, {chroma, value})), value},
                    op.rank(value) - 1));
}

void hsv_to_rgb(Operation& op) {
  const Values hsv = three_channels(op);
  const auto channel = [&](double centre, double offset, double slope) {
    const Value distance = op.apply(Op::abs, {polynomial(op, hsv[0], {-centre, 6})});
    const Value strength = op.clamp(polynomial(op, distance, {offset, slope}), 0, 1);
    const Value paled = op.apply(Op::add, op.apply(Op::mul, {hsv[1], op.apply(Op::sub, strength, 1)}), 1);
    return op.apply(Op::mul, {paled, hsv[2]});
  };
  op.give(op.concat({channel(3, -1, 1), channel(2, 2, -1), channel(4, 2, -1)}, op.input_rank() - 1));
}

void adjust_contrast(Operation& op) {
  const Value image = op.input();
  require(op.rank(image) >= 3, "its image must have at least 3 axes, but is {}", to_string(op.type(image)));
  const Value mean = op.reduce(Op::mean, image, {op.rank(image) - 3, op.rank(image) - 2});
  op.give(op.apply(Op::add, {op.apply(Op::mul, {op.apply(Op::sub, {image, mean}), op.single(1, "factor")}), mean}));
}

constexpr Lowering kLowerings[] = {
    {"AdjustContrastv2", 2, adjust_contrast},
    {"HSVToRGB", 1, hsv_to_rgb},
    {"RGBToHSV", 1, rgb_to_hsv},
};

}  // namespace

Lowerings colour_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
