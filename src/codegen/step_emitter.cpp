#include "codegen/step_emitter.h"

#include <algorithm>
#include <cmath>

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

/// The end of a quantised operator: an int32 is clamped, gains a zero point, and is cast to a byte that holds it.
std::optional<Val> clamped_bytes(const Kernel& kernel, const Step& step, const std::vector<Val>& values) {
  const auto operand = [&](const Step* reader, int index) { return &kernel.steps[reader->arguments[index]]; };
  const Step* source = operand(&step, 0);
  double addend = 0;
  if (source->op == Op::add && operand(source, 1)->kind == Step::Kind::literal) {
    addend = operand(source, 1)->number;
    source = operand(source, 0);
  }
  if (source->op == Op::cast && source->fits) source = operand(source, 0);
  if (source->op != Op::clamp || source->dtype != DType::i32 || std::abs(addend) > UINT8_MAX) return std::nullopt;
  const auto [low, high] = bounds_of(kernel, *source);
  const Bounds bounds = {std::trunc(low) + addend, std::trunc(high) + addend};
  if (bounds.low < lowest_of(step.dtype) || bounds.high > highest_of(step.dtype)) return std::nullopt;
  return clamp(saturate_to_bytes(values[source->arguments[0]], static_cast<int64_t>(addend), step.dtype), bounds);
}

Val cast_step(const Kernel& kernel, const Step& step, const std::vector<Val>& values) {
  if (step.fits && size_of(step.dtype) == 1) {
    if (const std::optional<Val> bytes = clamped_bytes(kernel, step, values)) return *bytes;
  }
  const Step& source = kernel.steps[step.arguments[0]];
  if (source.op == Op::round && source.dtype == DType::f32 && step.dtype == DType::i32)
    return nearest_int32(values[source.arguments[0]], step.fits);
  // A value that is narrowed only to be widened again can stay as it was.
  if (source.fits && kernel.steps[source.arguments[0]].dtype == step.dtype && is_integer(step.dtype))
    return values[source.arguments[0]];
  // Narrowing with saturation is one instruction, and a clamp after it handles twice the lanes.
  const Bounds words = {INT16_MIN, INT16_MAX};
  if (source.op == Op::clamp && source.dtype == DType::i32 && step.dtype == DType::i16) {
    const Bounds bounds = bounds_of(kernel, source);
    if (bounds.low >= words.low && bounds.high <= words.high)
      return clamp(convert(clamp(values[source.arguments[0]], words), DType::i16), bounds);
  }
  const Val x = values[step.arguments[0]];
  return step.fits && x.dtype == DType::f64 ? convert(x, step.dtype) : cast(x, step.dtype);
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
  const std::vector<Piece>& pieces = patch.pieces;
  const std::function<Val(size_t, size_t)> joined = [&](size_t first, size_t count) {
    if (count == 1) return patch.accumulators[first];
    return concatenate(joined(first, count / 2), joined(first + count / 2, count / 2));
  };
  const auto most = static_cast<size_t>(std::max<int64_t>(4 / size_of(kernel_.operands[kOutputOperand].dtype), 1));
  for (size_t i = 0; i < pieces.size();) {
    // Two or four whole vectors narrow into one.
    size_t count = most;
    while (count > 1 && (i + count > pieces.size() || pieces[i + count - 1].count != pieces[i].lanes)) count /= 2;
    const int lanes = static_cast<int>(count) * pieces[i].lanes;
    finish_piece(patch, count > 1 ? Piece{pieces[i].start, lanes, lanes} : pieces[i],
                 [&](int position) { return joined(position * pieces.size() + i, count); });
    i += count;
  }
}

}  // namespace kiln::codegen
