#include "codegen/step_emitter.h"

#include "codegen/casts.h"
#include "codegen/math.h"

namespace kiln::codegen {
namespace {

Val divide_integers(Val a, Val b) {
  // Both 0 and -1 (with the lowest dividend) would trap.
  const Val negates = is_signed_integer(a.dtype) ? equal(b, -1) : a.emitter->constant(DType::boolean, 0);
  const Val quotient = a / select(equal(b, 0) | negates, b.like(1), b);
  return select(equal(b, 0), a.like(0), select(negates, -a, quotient));
}

Val shift_count(Val count) { return min(max(count, 0), 8 * size_of(count.dtype) - 1); }

Val rescale(Rounding rounding, Val x, Val multiplier, Val shift) {
  const auto wide = [](Val value) { return convert(value, DType::i64); };
  const Val one = x.emitter->index(1);
  shift = min(max(shift, -31), 30);
  if (rounding == Rounding::once) {
    const Val dropped = wide(shift.like(31) - shift);
    return convert((wide(x) * wide(multiplier) + (one << (dropped - 1))) >> dropped, DType::i32);
  }
  const Val high_half = (wide(x << max(shift, 0)) * wide(multiplier) + (int64_t{1} << 30)) >> 31;
  const Val dropped = wide(max(-shift, 0));
  const Val magnitude = (abs(high_half) + ((one << dropped) >> 1)) >> dropped;
  return convert(select(high_half < 0, -magnitude, magnitude), DType::i32);
}

Val clamp(Val x, const Step& low, const Step& high) {
  if (low.number > lowest_of(x.dtype)) x = max(x, low.number);
  return high.number < highest_of(x.dtype) ? min(x, high.number) : x;
}

Val apply(const Kernel& kernel, const Step& step, const std::vector<Val>& values) {
  const auto argument = [&](int index) { return values[step.arguments[index]]; };
  const Val x = argument(0);
  switch (step.op) {
    case Op::abs:
    case Op::neg:
    case Op::leading_zeros:
    case Op::sqrt: return x.emitter->unary(step.op, x);
    case Op::bitcast: return reinterpret(x, step.dtype);
    case Op::bit_and: return x & argument(1);
    case Op::bit_or: return x | argument(1);
    case Op::bit_xor: return x ^ argument(1);
    case Op::shift_left: return x << shift_count(argument(1));
    case Op::shift_right: return x >> shift_count(argument(1));
    case Op::floor:
    case Op::ceil:
    case Op::round: return round_to_integer(step.op, x);
    case Op::exp: return exp(x);
    case Op::log: return log(x);
    case Op::sin: return sin(x);
    case Op::cos: return cos(x);
    case Op::tanh: return tanh(x);
    case Op::sigmoid: return sigmoid(x);
    case Op::erf: return erf(x);
    case Op::clamp: return clamp(x, kernel.steps[step.arguments[1]], kernel.steps[step.arguments[2]]);
    case Op::cast: return cast(x, step.dtype);
    case Op::div: return is_float(x.dtype) ? x / argument(1) : divide_integers(x, argument(1));
    case Op::pow: return pow(x, argument(1));
    case Op::select: return select(x, argument(1), argument(2));
    case Op::rescale: return rescale(step.rounding, x, argument(1), argument(2));
    default: return x.emitter->binary(step.op, x, argument(1));
  }
}

}  // namespace

StepEmitter::StepEmitter(Emitter& emitter, const Kernel& kernel)
    : emitter_(emitter), kernel_(kernel), bad_index_(emitter.constant(DType::boolean, 0)) {}

Val StepEmitter::gather(const Step& step, const Cursor& at, int axis, Piece piece, Val index) const {
  index = convert(index, DType::i64);
  if (step.index_limit > 0) {
    const Val outside = emitter_.integer(DType::u64, step.index_limit) <= convert(index, DType::u64);
    bad_index_.set(bad_index_.get() | emitter_.any(outside));
    index = select(outside, index.like(0), index);
  }
  const Ptr data = at[step.operand];
  const int64_t stride = at.stride(step.operand, axis);
  if (index.lanes == 1) return emitter_.load(data + index * step.stride, piece, stride);

  Val result = emitter_.splat(emitter_.constant(step.dtype, 0), piece.lanes);
  for (int i = 0; i < piece.count; ++i) {
    const Ptr element = data + (piece.start + i) * stride + emitter_.lane(index, i) * step.stride;
    result = emitter_.with_lane(result, i, emitter_.load(element));
  }
  return result;
}

void StepEmitter::finish(const Cursor& at, int axis, Piece piece, Val accumulator) const {
  std::vector<Val> values;
  const auto compute = [&](const Step& step) {
    switch (step.kind) {
      case Step::Kind::accumulator: return accumulator;
      case Step::Kind::literal: return emitter_.constant(step.dtype, step.number);
      case Step::Kind::load: return emitter_.load(at[step.operand], piece, at.stride(step.operand, axis));
      case Step::Kind::gather: return gather(step, at, axis, piece, values[step.arguments[0]]);
      case Step::Kind::apply: return apply(kernel_, step, values);
    }
    internal_error("unknown kind of step");
  };
  for (const Step& step : kernel_.steps) values.push_back(compute(step));
  emitter_.store(at[kOutputOperand], piece, at.stride(kOutputOperand, axis), values.back());
}

}  // namespace kiln::codegen
