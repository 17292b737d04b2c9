#include "import/tflite/lstm.h"

namespace kiln::tflite {
namespace {

// All three operators start their options with these.
constexpr int kActivationSlot = 0;
constexpr int kCellClipSlot = 1;
constexpr int kProjectionClipSlot = 2;

std::optional<float> read_clip(Operator& op, int slot) {
  const auto clip = op.options.scalar<float>(slot);
  require(clip >= 0, "it clips at {}, which must be positive, or 0 for no clipping", clip);
  return clip > 0 ? std::optional(clip) : std::nullopt;
}

Transform read_recurrence(Operator& op, const Lstm& lstm, bool asymmetric) {
  const Indices indices = lstm.of_gates(lstm.at.recurrent_weights());
  if (!lstm.diagonal) return real_product(op, indices, {lstm.cells, lstm.outputs}, asymmetric);
  const Value weights = op.with_rank(joined_inputs(op, indices, {DType::f32, {lstm.cells}}), 2);
  return [&op, weights, count = indices.size()](Value hidden) {
    return op.apply(Op::mul, {op.concat(Values(count, hidden), 1), weights});
  };
}

Transform read_projection(Operator& op, const Lstm& lstm, bool asymmetric) {
  const Transform product = with_projection_bias(
      op, lstm, real_product(op, {lstm.at.projection()}, {lstm.outputs, lstm.cells}, asymmetric), DType::f32);
  return [&op, &lstm, product](Value x) {
    x = product(x);
    return lstm.projection_clip ? op.clamp(x, -*lstm.projection_clip, *lstm.projection_clip) : x;
  };
}

Value lower_real_lstm(Operator& op, const Lstm& lstm, bool asymmetric) {
  if (op.options.choice(kActivationSlot) == kNoActivation)
    unsupported("it has no activation, for which LiteRT gives no defined result; export it with tanh or a ReLU");
  const LstmInputs& at = lstm.at;
  const auto row = [&](size_t index) { return row_input(op, index, DType::f32, lstm.cells); };
  LstmCell cell{.recur = read_recurrence(op, lstm, asymmetric),
                .activation = read_activation(op, kActivationSlot),
                .coupled = lstm.coupled(),
                .cell_clip = lstm.cell_clip};
  for (const Gate gate : lstm.peephole_gates)
    cell.peepholes[gate] = op.with_rank(real_weights(op, at.peephole(gate), {lstm.cells}), 2);
  if (lstm.has_projection) cell.project = read_projection(op, lstm, asymmetric);

  const auto share_of = [&](size_t sequence, size_t weights) {
    return real_product(op, lstm.of_gates(weights), {lstm.cells, width_of(op, sequence, weights + output_gate)},
                        asymmetric)(op.input(sequence));
  };
  Value sums = share_of(at.sequence, at.weights);
  if (lstm.norms) {
    for (const Gate gate : lstm.gates) cell.norms[gate] = {row(*lstm.norms + gate), row(at.biases() + gate)};
  } else {
    sums = op.apply(Op::add, {sums, joined_inputs(op, lstm.of_gates(at.biases()), {DType::f32, {lstm.cells}})});
  }
  if (at.second_sequence) sums = op.apply(Op::add, {sums, share_of(*at.second_sequence, at.second_weights)});
  return run_lstm(op, lstm, sums, DType::f32, DType::f32,
                  [&](Value input_sums, LstmState state) { return lstm_step(op, cell, input_sums, state); });
}

}  // namespace

Lstm::Lstm(Operator& op, const LstmInputs& inputs, Timeline timeline)
    : at(inputs),
      timeline(timeline),
      batch(timeline.batch_of(op.shape(op.input(at.sequence)))),
      cells(extent_of(op, at.weights + output_gate, 2, 0)),
      diagonal(op.rank(op.input(at.recurrent_weights() + output_gate)) == 1),
      has_projection(op.has_input(at.projection())),
      cell_clip(read_clip(op, kCellClipSlot)),
      projection_clip(read_clip(op, kProjectionClipSlot)) {
  outputs = diagonal ? cells : extent_of(op, at.recurrent_weights() + output_gate, 2, 1);
  const bool has_input_gate = op.has_input(at.weights);
  require(has_input_gate == op.has_input(at.recurrent_weights()), "its input gate has only one of its two matrices");
  require(has_projection || (outputs == cells && !op.has_input(at.projection_bias())),
          "its weights are those of a cell with a projection, but it has no matrix for one");
  if (at.norms && op.has_input(*at.norms + forget_gate)) norms = at.norms;

  const bool has_peepholes = op.has_input(at.peephole(forget_gate)) || op.has_input(at.peephole(output_gate));
  require(has_peepholes || !op.has_input(at.peephole(input_gate)), "only its input gate has a peephole");
  for (const Gate gate : {input_gate, forget_gate, cell_gate, output_gate}) {
    if (gate == input_gate && !has_input_gate) continue;
    gates.push_back(gate);
    if (has_peepholes && gate != cell_gate) peephole_gates.push_back(gate);
  }
}

Indices Lstm::of_gates(size_t first) const {
  Indices indices;
  for (const Gate gate : gates) indices.push_back(first + gate);
  return indices;
}

Transform with_projection_bias(Operator& op, const Lstm& lstm, Transform product, DType dtype) {
  if (!op.has_input(lstm.at.projection_bias())) return product;
  return [&op, product = std::move(product), bias = row_input(op, lstm.at.projection_bias(), dtype, lstm.outputs)](
             Value x) { return op.apply(Op::add, {product(x), bias}); };
}

Value run_lstm(Operator& op, const Lstm& lstm, Value input_sums, DType hidden_dtype, DType cell_dtype,
               const std::function<LstmState(Value, LstmState)>& step) {
  Values state = {read_state(op, lstm.at.hidden, hidden_dtype, lstm.batch, lstm.outputs),
                  read_state(op, lstm.at.cell(), cell_dtype, lstm.batch, lstm.cells)};
  const Value result = run_sequence(op, input_sums, lstm.timeline, state, [&](Value sums, const Values& before) {
    const auto [hidden, cell] = step(sums, {before[0], before[1]});
    return Values{hidden, cell};
  });
  op.update_input(lstm.at.hidden, state[0]);
  op.update_input(lstm.at.cell(), state[1]);
  return result;
}

Value lower_lstm(Operator& op, const LstmInputs& inputs, Timeline timeline, bool asymmetric) {
  const Lstm lstm(op, inputs, timeline);
  if (op.dtype(op.input(inputs.sequence)) == DType::f32) return lower_real_lstm(op, lstm, asymmetric);
  op.options.skip(kActivationSlot);  // LiteRT's integer cell uses tanh whatever the option says.
  return lower_integer_lstm(op, lstm);
}

}  // namespace kiln::tflite
