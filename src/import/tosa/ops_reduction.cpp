// Reductions, ARGMAX and MAX_POOL2D: all that folds values, in either way of treating NaN.

#include <cmath>

#include "import/common/indexing.h"
#include "import/tosa/lowerer.h"
#include "import/tosa/windows.h"

namespace kiln::tosa {
namespace {

/// `op` takes a maximum or a minimum. If NaNs are ignored, it gives NaN only where it sees nothing else.
Value fold_extremes(Call& call, Op op, const kiln::Attributes& attributes) {
  const Value x = call.input();
  if (call.dtype(x) != DType::f32 || call.attributes.nan_mode == NanMode::propagate)
    return call.emit(op, {x}, attributes);
  const Value is_number = call.apply(Op::equal, {x, x});
  const Value worst = call.scalar(DType::f32, identity_of(combiner_of(op), DType::f32));
  const Value extreme = call.emit(op, {call.apply(Op::select, {is_number, x, worst})}, attributes);
  const Value numbers =
      call.emit(op == Op::max_pool ? op : Op::reduce_max, {call.cast(is_number, DType::f32)}, attributes);
  return call.apply(Op::select, {call.apply(Op::equal, numbers, 0), call.scalar(DType::f32, NAN), extreme});
}

/// A NaN that propagates is the largest value.
Value arg_max(Call& call) {
  const int64_t axis = call.attributes.axis;
  const Value x = call.input();
  const Value of_numbers = arg_extreme(call, Op::reduce_max, x, axis);
  if (call.dtype(x) != DType::f32 || call.attributes.nan_mode == NanMode::ignore) return of_numbers;
  const Value nowhere = call.scalar(DType::i32, INT32_MAX);
  const Value places = positions(call, call.shape(x)[axis], call.rank(x) - 1 - axis);
  const Value nans = call.apply(Op::select, {call.apply(Op::equal, {x, x}), nowhere, places});
  const Value first_nan = call.reshape(call.reduce(Op::reduce_min, nans, {axis}), call.shape(of_numbers));
  return call.apply(Op::select, {call.apply(Op::equal, {first_nan, nowhere}), of_numbers, first_nan});
}

std::optional<Value> compute(Call& call) {
  const AxesAttrs axes{{call.attributes.axis}};
  switch (call.op.opcode) {
    case Opcode::argmax: return arg_max(call);
    case Opcode::max_pool2d:
      return fold_extremes(call, Op::max_pool, window_of(call.attributes, call.attributes.kernel));
    case Opcode::reduce_any:
    case Opcode::reduce_max: return fold_extremes(call, Op::reduce_max, axes);
    case Opcode::reduce_all:
    case Opcode::reduce_min: return fold_extremes(call, Op::reduce_min, axes);
    case Opcode::reduce_product: return call.emit(Op::reduce_product, {call.input()}, axes);
    case Opcode::reduce_sum: return call.emit(Op::reduce_sum, {call.input()}, axes);
    default: return std::nullopt;
  }
}

}  // namespace

bool lower_reduction(Call& call) {
  const std::optional<Value> result = compute(call);
  if (result) call.set_output(*result);
  return result.has_value();
}

}  // namespace kiln::tosa
