#include "import/common/padding.h"

#include "import/common/arithmetic.h"
#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"

namespace kiln {
namespace {

/// The numbers from -`before` up to `end`, modulo `period`.
Value phases(Builder& b, Dim before, Dim end, Dim period) {
  const Value offsets = b.apply(Op::sub, {positions(b, before + end), scalar_of(b, before, DType::i32)});
  return floor_modulo(b, offsets, scalar_of(b, period, DType::i32));
}

}  // namespace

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

Value edge_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after) {
  const auto repeated = [&](Dim position, Dim count) {
    Shape shape = b.shape(x);
    shape[axis] = count;
    return b.broadcast(b.slice(x, axis, position, 1), shape);
  };
  Values parts = {x};
  if (before != 0) parts.insert(parts.begin(), repeated(0, before));
  if (after != 0) parts.push_back(repeated(b.shape(x)[axis] - 1, after));
  return b.concat(parts, axis);
}

Value wrap_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after) {
  const Dim extent = b.shape(x)[axis];
  return b.gather(x, phases(b, before, extent + after, extent), axis);
}

Value reflect_pad(Builder& b, Value x, int64_t axis, Dim before, Dim after) {
  const Dim extent = b.shape(x)[axis];
  if (always_at_most(max(before, after), extent - 1)) {
    PadAttrs pad{Shape(b.rank(x), 0), Shape(b.rank(x), 0)};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return mirror_pad(b, x, pad.before, pad.after, false);
  }
  const Dim period = max(2 * extent - 2, 1);
  const Value phase = phases(b, before, extent + after, period);
  return b.gather(x, b.apply(Op::min, {phase, b.apply(Op::sub, {scalar_of(b, period, DType::i32), phase})}), axis);
}

}  // namespace kiln
