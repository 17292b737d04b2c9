#include "import/tflite/lowerings.h"
#include "import/tflite/lstm.h"
#include "import/tflite/svdf.h"

namespace kiln::tflite {
namespace {

constexpr LstmInputs kOneWayLstm{.sequence = 0, .weights = 1, .hidden = 18, .norms = 20};

/// Where a plain RNN's tensors lie among the operator's inputs.
struct RnnInputs {
  size_t sequence = 0;
  size_t weights = 1;  ///< Followed by the recurrent weights, the bias and the state.
  std::optional<size_t> second_sequence{};
  size_t second_weights = 0;
};

void require_input_rank(Operator& op, int64_t rank) { extent_of(op, 0, rank, 0); }

Value lower_rnn(Operator& op, const RnnInputs& at, Timeline timeline, int activation_slot, bool asymmetric) {
  const Shape input = op.shape(op.input(at.sequence));
  if (op.dtype(op.input(at.sequence)) != DType::f32)
    unsupported("its input must be float32; quantise only its weights");
  const Dim units = extent_of(op, at.weights, 2, 0);
  const auto share_of = [&](size_t sequence, size_t weights) {
    return real_product(op, {weights}, {units, width_of(op, sequence, weights)}, asymmetric)(op.input(sequence));
  };
  Value sums =
      op.apply(Op::add, {share_of(at.sequence, at.weights), typed_input(op, at.weights + 2, {DType::f32, {units}})});
  if (at.second_sequence) sums = op.apply(Op::add, {sums, share_of(*at.second_sequence, at.second_weights)});

  const Transform recur = real_product(op, {at.weights + 1}, {units, units}, asymmetric);
  const Transform activation = read_activation(op, activation_slot);
  Values state = {read_state(op, at.weights + 3, DType::f32, timeline.batch_of(input), units)};
  const Value result = run_sequence(op, sums, timeline, state, [&](Value input_sums, const Values& before) {
    return Values{activation(op.apply(Op::add, {recur(before[0]), input_sums}))};
  });
  op.update_input(at.weights + 3, state[0]);
  return result;
}

/// A bidirectional layer may have a second sequence. If there are weights for it, both directions read it beside the
/// first; otherwise the backward direction reads it instead of the first.
template <class Inputs>
void connect_second_sequence(Operator& op, size_t index, bool has_weights, Inputs& forward, Inputs& backward) {
  if (!op.has_input(index)) return;
  Type expected = op.type(op.input(0));
  if (has_weights) expected.shape[2] = extent_of(op, index, 3, 2);
  typed_input(op, index, expected);
  if (has_weights) {
    forward.second_sequence = backward.second_sequence = index;
  } else {
    backward.sequence = index;
  }
}

void set_outputs(Operator& op, Value forward, Value backward, bool merged) {
  op.set_output(merged ? op.concat({forward, backward}, 2) : forward);
  if (!merged) op.set_output(backward, 1);
}

void single_lstm(Operator& op) {
  if (op.options.choice(3) != 0)
    unsupported("its basic kernel is not supported; export the model with a current converter");
  require_input_rank(op, 2);
  op.set_output(lower_lstm(op, kOneWayLstm, {}, op.options.flag(4)));
}

void one_way_lstm(Operator& op) {
  op.options.skip(5);  // Whether the recurrent weights are diagonal, which their shape says too.
  require_input_rank(op, 3);
  op.set_output(lower_lstm(op, kOneWayLstm, {op.options.flag(3)}, op.options.flag(4)));
}

void two_way_lstm(Operator& op) {
  require_input_rank(op, 3);
  const bool time_major = op.options.flag(4, true);
  const bool asymmetric = op.options.flag(5);
  LstmInputs forward{.sequence = 0, .weights = 1, .hidden = 35, .second_weights = 40};
  LstmInputs backward{.sequence = 0, .weights = 18, .hidden = 37, .second_weights = 44};
  if (op.dtype(op.input()) != DType::f32) unsupported("its input must be float32; quantise only its weights");
  connect_second_sequence(op, 39, op.has_input(forward.second_weights + forget_gate), forward, backward);
  const Value first = lower_lstm(op, forward, {time_major, false}, asymmetric);
  set_outputs(op, first, lower_lstm(op, backward, {time_major, true}, asymmetric), op.options.flag(3));
}

void single_rnn(Operator& op) {
  require_input_rank(op, 2);
  op.set_output(lower_rnn(op, {}, {}, 0, op.options.flag(1)));
}

void one_way_rnn(Operator& op) {
  require_input_rank(op, 3);
  op.set_output(lower_rnn(op, {}, {op.options.flag(0)}, 1, op.options.flag(2)));
}

void two_way_rnn(Operator& op) {
  require_input_rank(op, 3);
  const bool time_major = op.options.flag(0);
  const bool asymmetric = op.options.flag(3);
  RnnInputs forward{.weights = 1, .second_weights = 10};
  RnnInputs backward{.weights = 5, .second_weights = 11};
  connect_second_sequence(op, 9, op.has_input(forward.second_weights), forward, backward);
  // LiteRT's results in these cases are not the layer's, so there is no answer that both would accept.
  if (op.input_info(forward.weights).is_quantized() && (time_major || op.has_input(9))) {
    unsupported(
        "with quantised weights, LiteRT computes this layer properly only for one sequence with the batch first; "
        "export it that way, or with float32 weights");
  }
  if (time_major && forward.second_sequence && op.shape(op.input(9))[2] != op.shape(op.input())[2]) {
    unsupported(
        "with time first, LiteRT misreads a second sequence of another width; export the layer with the batch first");
  }
  const Value first = lower_rnn(op, forward, {time_major, false}, 1, asymmetric);
  set_outputs(op, first, lower_rnn(op, backward, {time_major, true}, 1, asymmetric), op.options.flag(2));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 48, bidirectional_lstm, two_way_lstm, Takes::either},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 12, bidirectional_rnn, two_way_rnn, Takes::either},
    {"LSTM", 24, lstm, single_lstm, Takes::either},
    {"RNN", 5, rnn, single_rnn, Takes::either},
    {"SVDF", 5, svdf, lower_svdf, Takes::either},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 24, sequence_lstm, one_way_lstm, Takes::either},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 5, sequence_rnn, one_way_rnn, Takes::either},
};

}  // namespace

Lowerings recurrent_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
