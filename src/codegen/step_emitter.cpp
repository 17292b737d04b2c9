#include "codegen/step_emitter.h"

#include <algorithm>

#include "codegen/casts.h"
#include "codegen/instructions.h"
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

struct Bounds {
  double low;
  double high;
};

Bounds bounds_of(const Kernel& kernel, const Step& clamp) {
  return {kernel.steps[clamp.arguments[1]].number, kernel.steps[clamp.arguments[2]].number};
}

Val clamp(Val x, Bounds bounds) {
  if (bounds.low > lowest_of(x.dtype)) x = max(x, bounds.low);
  return bounds.high < highest_of(x.dtype) ? min(x, bounds.high) : x;
}

/// Whether the step's only readers raise whatever is negative to zero or more.
bool negatives_are_dropped(const Kernel& kernel, const Step& step) {
  const auto index = static_cast<int>(&step - kernel.steps.data());
  return &step != &kernel.steps.back() && std::ranges::all_of(kernel.steps, [&](const Step& reader) {
    return std::ranges::count(reader.arguments, index) == 0 ||
           (reader.op == Op::clamp && bounds_of(kernel, reader).low >= 0);
  });
}

/// Narrowing with saturation is one instruction, and a clamp after it handles twice the lanes.
Val cast_step(const Kernel& kernel, const Step& step, const std::vector<Val>& values) {
  const Step& source = kernel.steps[step.arguments[0]];
  const Bounds words = {INT16_MIN, INT16_MAX};
  if (source.op == Op::clamp && source.dtype == DType::i32 && step.dtype == DType::i16) {
    const Bounds bounds = bounds_of(kernel, source);
    if (bounds.low >= words.low && bounds.high <= words.high)
      return clamp(convert(clamp(values[source.arguments[0]], words), DType::i16), bounds);
  }
  return cast(values[step.arguments[0]], step.dtype);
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
    case Op::clamp: return clamp(x, bounds_of(kernel, step));
    case Op::cast: return cast_step(kernel, step, values);
    case Op::div: return is_float(x.dtype) ? x / argument(1) : divide_integers(x, argument(1));
    case Op::pow: return pow(x, argument(1));
    case Op::select: return select(x, argument(1), argument(2));
    case Op::rescale:
      return rescale(step.rounding, x, argument(1), argument(2),
                     {step.highest_shift, negatives_are_dropped(kernel, step)});
    default: return x.emitter->binary(step.op, x, argument(1));
  }
}

}  // namespace

StepEmitter::StepEmitter(Emitter& emitter, const Kernel& kernel)
    : emitter_(emitter), kernel_(kernel), bad_index_(emitter.constant(DType::boolean, 0)) {}

Val StepEmitter::gather(const Step& step, const Cursor& at, int axis, Piece piece, Val index) const {
  index = convert(index, DType::i64);
  if (step.index_limit != 0) {
    const Val outside = convert(emitter_.index(step.index_limit), DType::u64) <= convert(index, DType::u64);
    bad_index_.set(bad_index_.get() | emitter_.any(outside));
    index = select(outside, index.like(0), index);
  }
  const Ptr data = at[step.operand];
  const Dim stride = at.stride(step.operand, axis);
  if (index.lanes == 1) return emitter_.load(data + index * step.stride, piece, stride);

  if (piece.is_limited()) return emitter_.gather(data, piece, stride, index * step.stride);
  Val result = emitter_.splat(emitter_.constant(step.dtype, 0), piece.lanes);
  for (int i = 0; i < piece.count; ++i) {
    const Ptr element = data + (piece.start + i) * stride + emitter_.lane(index, i) * step.stride;
    result = emitter_.with_lane(result, i, emitter_.load(element));
  }
  return result;
}

Val StepEmitter::compute(const Step& step, const std::vector<Val>& values, const Cursor& at, int axis,
                         const Piece& piece) const {
  switch (step.kind) {
    case Step::Kind::literal: return emitter_.constant(step.dtype, step.number);
    case Step::Kind::load: return emitter_.load(at[step.operand], piece, at.stride(step.operand, axis));
    case Step::Kind::gather: return gather(step, at, axis, piece, values[step.arguments[0]]);
    case Step::Kind::apply: return apply(kernel_, step, values);
    default: internal_error("a step is out of its place");
  }
}

void StepEmitter::finish_piece(const Patch& patch, Piece piece, const std::function<Val(int)>& accumulator_at) const {
  std::vector<Val> values(kernel_.steps.size());
  for (int position = 0; position < patch.positions; ++position) {
    const Cursor at = patch.at.moved(patch.outer_axis, int64_t{position});
    for (size_t i = 0; i < values.size(); ++i) {
      const Step& step = kernel_.steps[i];
      // LLVM cannot know that the stores in between leave a per-channel operand alone.
      if (position > 0 && step.kind == Step::Kind::load && at.stride(step.operand, patch.outer_axis) == 0) continue;
      values[i] = step.kind == Step::Kind::accumulator ? accumulator_at(position)
                                                       : compute(step, values, at, patch.axis, piece);
    }
    emitter_.store(at[kOutputOperand], piece, at.stride(kOutputOperand, patch.axis), values.back());
  }
}

void StepEmitter::finish(const Patch& patch) const {
  const bool narrows = size_of(kernel_.operands[kOutputOperand].dtype) < 4;
  for (size_t i = 0; i < patch.pieces.size(); ++i) {
    const auto accumulator = [&](int position, size_t piece) {
      return patch.accumulators[position * patch.pieces.size() + piece];
    };
    const Piece& piece = patch.pieces[i];
    // Two whole vectors narrow into one.
    if (narrows && i + 1 < patch.pieces.size() && patch.pieces[i + 1].count == piece.lanes) {
      finish_piece(patch, {piece.start, 2 * piece.lanes, 2 * piece.lanes},
                   [&](int position) { return concatenate(accumulator(position, i), accumulator(position, i + 1)); });
      ++i;
    } else {
      finish_piece(patch, piece, [&](int position) { return accumulator(position, i); });
    }
  }
}

}  // namespace kiln::codegen
