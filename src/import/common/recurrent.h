// Recurrent layers, as a loop or unrolled. What depends on the input alone is computed for all steps beforehand.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "ir/builder.h"

namespace kiln {

/// Emits the nodes of a function of one value, such as an activation or the product with a weight matrix.
using Transform = std::function<Value(Value)>;

/// How to walk a sequence, which is [time, batch, width] or [batch, time, width]. [batch, width] is a single step.
struct Timeline {
  bool time_major = true;
  bool backward = false;

  Dim batch_of(const Shape& sequence) const { return sequence[sequence.size() == 3 && time_major ? 1 : 0]; }
};

/// Emits one step, from a [batch, width] of the sequence and the state to the next state, whose first value is also
/// the step's result. It must emit the same nodes whatever it is given.
using Step = std::function<Values(Value input, const Values& state)>;

/// Runs `step` along the sequence, and leaves the last state in `state`. The results make a sequence laid out the same
/// way. A short sequence is unrolled, and with `avoid_loop` so is a long one of static length.
Value run_steps(Builder& b, Value sequence, Timeline timeline, Values& state, const Step& step, bool avoid_loop);

/// An LSTM's gates, in the order in which their sums lie side by side. A coupled cell lacks the first.
enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };
constexpr size_t kGateCount = 4;

template <class T>
using PerGate = std::array<std::optional<T>, kGateCount>;

/// One gate's part of sums that are [batch, gates * cells].
Value gate_part(Builder& b, Value sums, Gate gate, Dim cells);

struct LstmState {
  Value hidden;  ///< [batch, outputs]
  Value cell;    ///< [batch, cells]
};

/// A gate's sums are brought to mean 0 and variance 1, and then scaled and shifted by these.
struct LayerNorm {
  Value weights;
  Value bias;
};

struct LstmCell {
  Transform recur;       ///< From the hidden state to its share of all gates' sums.
  Transform activation;  ///< For the cell gate and the cell's output. The other gates use the sigmoid.
  bool coupled = false;  ///< The input gate is 1 less the forget gate.
  PerGate<Value> peepholes{};
  PerGate<LayerNorm> norms{};
  std::optional<double> cell_clip{};
  Transform project{};  ///< If set, from the cell's output to the hidden state.
};

/// One step in floating point. `input_sums` is the input's share of all gates' sums, with any bias.
LstmState lstm_step(Builder& b, const LstmCell& cell, Value input_sums, LstmState state);

}  // namespace kiln
