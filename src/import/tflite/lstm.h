// One direction of any of the three LSTM operators.
#pragma once

#include <algorithm>

#include "import/tflite/recurrent_operands.h"

namespace kiln::tflite {

/// Where an LSTM's tensors start among the operator's inputs. Most come as one for each gate.
struct LstmInputs {
  size_t sequence;
  size_t weights;  ///< Seventeen: for the input, the hidden state and the peepholes, the biases, and the projection.
  size_t hidden;   ///< The cell follows it.
  std::optional<size_t> norms{};
  std::optional<size_t> second_sequence{};
  size_t second_weights = 0;

  size_t recurrent_weights() const { return weights + 4; }
  /// The cell gate has none.
  size_t peephole(Gate gate) const { return weights + 8 + std::min(gate, cell_gate); }
  size_t biases() const { return weights + 11; }
  size_t projection() const { return weights + 15; }
  size_t projection_bias() const { return weights + 16; }
  size_t cell() const { return hidden + 1; }
};

/// What an LSTM has, going by its tensors and options.
struct Lstm {
  /// Throws unless the optional tensors fit together.
  Lstm(Operator& op, const LstmInputs& inputs, Timeline timeline);

  /// The inputs that belong to the gates which are present, given where that of the input gate would be.
  Indices of_gates(size_t first) const;
  bool coupled() const { return gates.front() != input_gate; }

  LstmInputs at;
  Timeline timeline;
  Dim batch;
  Dim cells;
  Dim outputs;
  bool diagonal;  ///< The recurrent weights are vectors.
  std::vector<Gate> gates;
  std::vector<Gate> peephole_gates;
  std::optional<size_t> norms;  ///< Where the weights of layer normalisation start, if there are any.
  bool has_projection;
  std::optional<float> cell_clip;
  std::optional<float> projection_clip;
};

/// Gives the sequence of hidden states, and updates the variables. `asymmetric` concerns hybrid operators.
Value lower_lstm(Operator& op, const LstmInputs& inputs, Timeline timeline, bool asymmetric);

/// Follows the projection's product with its bias, if it has one.
Transform with_projection_bias(Operator& op, const Lstm& lstm, Transform product, DType dtype);

/// Runs `step`, which takes the input's share of the gates' sums, from the variables and back into them.
Value run_lstm(Operator& op, const Lstm& lstm, Value input_sums, DType hidden_dtype, DType cell_dtype,
               const std::function<LstmState(Value, LstmState)>& step);

Value lower_integer_lstm(Operator& op, const Lstm& lstm);

}  // namespace kiln::tflite
