// The fused cells of TensorFlow 1. They give every gate's value, so each is spelled out here.
#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/indexing.h"
#include "import/tensorflow/families.h"

namespace kiln::tensorflow {
namespace {

/// [x, h] times the weights, plus the bias, cut into `count` gates.
Values gate_sums(Builder& b, Value x, Value h, Value weights, Value bias, int64_t count) {
  const Dim cells = b.shape(h)[1];
  const Value product = matmul(b, b.concat({x, h}, 1), weights, false, false);
  const Value sums = b.apply(
      Op::add, {b.ensure_shape(product, {b.shape(product)[0], cells * count}), b.ensure_shape(bias, {cells * count})});
  Values gates;
  for (int64_t gate = 0; gate < count; ++gate) gates.push_back(b.slice(sums, 1, cells * gate, cells));
  return gates;
}

struct BlockCell {
  enum Result : uint8_t { i, cs, f, o, ci, co, h, result_count };

  bool forget_gate_is_second;
  double forget_bias;
  double clip;
  bool has_peepholes;

  explicit BlockCell(Operation& op)
      : forget_gate_is_second(op.name() == "BlockLSTMV2"),
        forget_bias(op.attributes.real("forget_bias", forget_gate_is_second ? 0 : 1)),
        clip(op.attributes.real("cell_clip", forget_gate_is_second ? 0 : 3)),
        has_peepholes(op.attributes.flag("use_peephole", false)) {}

  /// `weights` are the matrix, the peepholes of the input, forget and output gates, and the bias.
  Values step(Builder& b, Value x, Value old_cell, Value old_hidden, const Values& weights) const {
    old_cell = b.ensure_shape(old_cell, b.shape(old_hidden));
    Values sums = gate_sums(b, x, old_hidden, weights[0], weights[4], 4);
    if (forget_gate_is_second) std::swap(sums[1], sums[2]);
    const auto open = [&](Value sum, Value cell, Value peephole) {
      return b.apply(Op::sigmoid, {has_peepholes ? b.apply(Op::add, {sum, b.apply(Op::mul, {cell, peephole})}) : sum});
    };
    Values r(result_count);
    r[i] = open(sums[0], old_cell, weights[1]);
    r[ci] = b.apply(Op::tanh, {sums[1]});
    r[f] = open(b.apply(Op::add, sums[2], forget_bias), old_cell, weights[2]);
    r[cs] = b.apply(Op::add, {b.apply(Op::mul, {r[i], r[ci]}), b.apply(Op::mul, {r[f], old_cell})});
    if (clip > 0) r[cs] = b.clamp(r[cs], -clip, clip);
    r[o] = open(sums[3], r[cs], weights[3]);
    r[co] = b.apply(Op::tanh, {r[cs]});
    r[h] = b.apply(Op::mul, {r[o], r[co]});
    return r;
  }
};

void lstm_block_cell(Operation& op) {
  const Values results =
      BlockCell(op).step(op, op.ranked(0, 2, "input"), op.input(1), op.ranked(2, 2, "state"), op.inputs(3, 5));
  for (const Value result : results) op.give(result);
}

/// The steps beyond the given length hold zeros.
void block_lstm(Operation& op) {
  const BlockCell cell(op);
  const Value sequence = op.ranked(1, 3, "input");
  const Shape frame = {op.shape(sequence)[1], op.shape(op.ranked(3, 2, "state"))[1]};
  const Value length = checked_indices(op, op.single(0, "seq_len_max"), op.shape(sequence)[0] + 1);

  enum Carried : uint8_t {
    time = BlockCell::result_count,
    cell_state,
    hidden_state,
    all_steps,
    step_count,
    first_weight
  };
  Values carried(BlockCell::result_count,
                 op.filled(op.dtype(sequence), {op.shape(sequence)[0], frame[0] * frame[1]}, 0));
  carried.insert(carried.end(),
                 {op.scalar(DType::i32, 0), op.ensure_shape(op.input(2), frame), op.ensure_shape(op.input(3), frame)});
  Values fixed = op.inputs(4, 5);
  fixed.insert(fixed.begin(), {sequence, length});

  const auto has_steps = [](Builder& b, const Values& v) {
    return Values{b.apply(Op::less, {v[time], v[step_count]})};
  };
  const auto step = [&](Builder& b, const Values& v) {
    const Values results = cell.step(b, b.gather(v[all_steps], v[time], 0), v[cell_state], v[hidden_state],
                                     {v.begin() + first_weight, v.end()});
    Values next;
    for (size_t k = 0; k < results.size(); ++k) {
      const Values operands = {v[k], b.reshape(v[time], {1}), b.reshape(results[k], {1, b.shape(v[k])[1]})};
      next.push_back(b.emit(Op::scatter, operands, ScatterAttrs{Update::replace}));
    }
    next.insert(next.end(), {b.apply(Op::add, v[time], 1), results[BlockCell::cs], results[BlockCell::h]});
    return next;
  };
  const Values last = loop(op, carried, fixed, has_steps, step);
  for (size_t k = 0; k < BlockCell::result_count; ++k)
    op.give(op.reshape(last[k], {op.shape(sequence)[0], frame[0], frame[1]}));
}

void gru_block_cell(Operation& op) {
  const Value x = op.ranked(0, 2, "input");
  const Value old = op.ranked(1, 2, "state");
  const Values sums = gate_sums(op, x, old, op.input(2), op.input(4), 2);
  const Value reset = op.apply(Op::sigmoid, {sums[0]});
  const Value update = op.apply(Op::sigmoid, {sums[1]});
  const Value candidate =
      op.apply(Op::tanh, gate_sums(op, x, op.apply(Op::mul, {old, reset}), op.input(3), op.input(5), 1));
  const Value hidden = op.apply(Op::add, {op.apply(Op::mul, {update, op.apply(Op::sub, {old, candidate})}), candidate});
  for (const Value result : {reset, update, candidate, hidden}) op.give(result);
}

constexpr Lowering kLowerings[] = {
    {"BlockLSTM", 9, block_lstm},
    {"BlockLSTMV2", 9, block_lstm},
    {"GRUBlockCell", 6, gru_block_cell},
    {"LSTMBlockCell", 8, lstm_block_cell},
};

}  // namespace

Lowerings recurrent_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
