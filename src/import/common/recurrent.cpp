#include "import/common/recurrent.h"

#include "import/common/arithmetic.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"

namespace kiln {
namespace {

/// Each step adds launches to the library, and planning their memory takes quadratic time.
constexpr int64_t kMostSteps = 2048;

Value normalize(Builder& b, Value x, const LayerNorm& norm) {
  constexpr double kEpsilon = 1e-8;
  const Value centred = b.apply(Op::sub, {x, b.reduce(Op::mean, x, {1})});
  const Value variance = b.reduce(Op::mean, square(b, centred), {1});
  const Value unit = b.apply(Op::mul, {centred, reciprocal_sqrt(b, b.apply(Op::add, variance, kEpsilon))});
  return b.apply(Op::add, {b.apply(Op::mul, {unit, norm.weights}), norm.bias});
}

}  // namespace

Value unroll(Builder& b, Value sequence, Timeline timeline, const Transform& step) {
  if (b.rank(sequence) == 2) return step(sequence);
  const int64_t axis = timeline.time_major ? 0 : 1;
  const int64_t steps = b.shape(sequence)[axis].constant();
  if (steps < 1 || steps > kMostSteps) {
    unsupported(
        "its sequence has {} steps, but from 1 to {} can be unrolled; give a shape in that range, and feed a "
        "longer sequence in pieces",
        steps, kMostSteps);
  }
  Values results(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = timeline.backward ? steps - 1 - i : i;
    results[time] = step(b.reshape(b.slice(sequence, axis, time, 1), without_axes(b.shape(sequence), {axis})));
  }
  return stack(b, std::move(results), axis);
}

Value gate_part(Builder& b, Value sums, Gate gate, Dim cells) {
  return b.slice(sums, 1, b.shape(sums)[1] - cells * static_cast<int64_t>(kGateCount - gate), cells);
}

LstmState lstm_step(Builder& b, const LstmCell& cell, Value input_sums, LstmState state) {
  const Value sums = b.apply(Op::add, {cell.recur(state.hidden), input_sums});
  const auto open = [&](Gate gate) {
    Value x = gate_part(b, sums, gate, b.shape(state.cell)[1]);
    if (const auto& weights = cell.peepholes[gate]) x = b.apply(Op::add, {x, b.apply(Op::mul, {state.cell, *weights})});
    if (const auto& norm = cell.norms[gate]) x = normalize(b, x, *norm);
    return gate == cell_gate ? cell.activation(x) : b.apply(Op::sigmoid, {x});
  };

  const Value kept = open(forget_gate);
  const Value admitted = cell.coupled ? b.apply(Op::sub, {b.scalar(b.dtype(kept), 1), kept}) : open(input_gate);
  state.cell = b.apply(Op::add, {b.apply(Op::mul, {kept, state.cell}), b.apply(Op::mul, {admitted, open(cell_gate)})});
  if (cell.cell_clip) state.cell = b.clamp(state.cell, -*cell.cell_clip, *cell.cell_clip);
  // The output gate's peephole sees the new cell.
  state.hidden = b.apply(Op::mul, {open(output_gate), cell.activation(state.cell)});
  if (cell.project) state.hidden = cell.project(state.hidden);
  return state;
}

}  // namespace kiln
