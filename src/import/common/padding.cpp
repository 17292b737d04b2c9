#include "import/common/padding.h"

#include "import/common/constants.h"

namespace kiln {

Value pad_axis(Builder& b, Value x, int64_t axis, Dim before, Dim after, double filler) {
  const Dim extent = b.shape(x)[axis] + before + after;
  PadAttrs pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0), filler};
  pad.before[axis] = max(before, 0);
  pad.after[axis] = max(after, 0);
  if (pad.before[axis] != 0 || pad.after[axis] != 0) x = b.emit(Op::pad, {x}, pad);
  return b.slice(x, axis, max(0 - before, 0), extent);
}

Value with_extent(Builder& b, Value x, int64_t axis, Dim extent) {
  return pad_axis(b, x, axis, 0, extent - b.shape(x)[axis]);
}

Value pad_with(Builder& b, Value x, const Shape& before, const Shape& after, Value filler) {
  const auto pad = [&](Value value, double number) {
    return b.emit(Op::pad, {value}, PadAttrs{before, after, number});
  };
  const std::optional<Tensor> constant = evaluate_constant(b.graph(), filler);
  if (const std::optional<double> number = constant ? constant->uniform_value() : std::nullopt) return pad(x, *number);
  return b.apply(Op::select, {pad(b.filled(DType::boolean, b.shape(x), 1), 0), pad(x, 0), filler});
}

}  // namespace kiln
