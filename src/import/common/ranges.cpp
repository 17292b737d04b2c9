#include "import/common/ranges.h"

#include "import/common/arithmetic.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"

namespace kiln {
namespace {

constexpr const char* kWrongWay = "its steps do not lead from its start to its limit";

Dim count_steps(Builder& b, Value start, Value limit, Value step) {
  const Value distance = b.apply(Op::sub, {limit, start});
  const std::optional<Shape> known_step = known_dims(b.graph(), step);
  const std::optional<Shape> known_distance = known_dims(b.graph(), distance);
  if (known_step && known_distance && known_step->at(0).is_constant()) {
    const Dim direction = known_step->at(0).constant() < 0 ? -1 : 1;
    const Dim stride = known_step->at(0) * direction;
    require_not_negative(b, {stride - 1, known_distance->at(0) * direction}, kWrongWay);
    return ceil_div(known_distance->at(0) * direction, stride);
  }
  const Value ahead = b.apply(Op::mul, {distance, sign(b, step)});
  const Value stride = b.apply(Op::abs, {step});
  const Value zero = b.scalar(b.dtype(step), 0);
  require_true(b, b.apply(Op::min, {b.apply(Op::less, {zero, stride}), b.apply(Op::less_equal, {zero, ahead})}),
               kWrongWay);
  const Value count = is_float(b.dtype(step))
                          ? b.apply(Op::ceil, {b.apply(Op::div, {ahead, stride})})
                          : b.apply(Op::div, {b.apply(Op::sub, b.apply(Op::add, {ahead, stride}), 1), stride});
  return to_dims(b, b.cast(count, DType::i64))[0];
}

}  // namespace

Value range(Builder& b, Value start, Value limit, Value step) {
  const DType dtype = b.dtype(start);
  const auto widened = [&](Value x) { return is_float(dtype) ? x : b.cast(x, DType::i64); };
  return progression(b, start, step, count_steps(b, widened(start), widened(limit), widened(step)));
}

Value progression(Builder& b, Value start, Value step, Dim count) {
  return b.apply(Op::add, {b.apply(Op::mul, {b.cast(positions(b, count), b.dtype(start)), step}), start});
}

}  // namespace kiln
