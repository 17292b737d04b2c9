// RNN, GRU and LSTM. The products with the input are computed for all steps at once, before the first.
#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/common/contraction.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/indexing.h"
#include "import/common/movement.h"
#include "import/onnx/families.h"
#include "import/onnx/lstm.h"
#include "import/onnx/named_activations.h"

namespace kiln::onnx {
namespace {

enum Input : uint8_t { kSequence, kWeights, kRecurrence, kBias, kLengths, kFirstState, kPeepholes = 7 };

/// One direction's share of a layer's parameters.
struct Direction {
  int64_t index;
  Dim cells;
  Transform recur;  ///< From the hidden state to its share of all gates' sums.
  Value input_bias;
  Value recurrent_bias;
  std::vector<Transform> activations;
  Transform clip;

  Value part(Builder& b, Value x, int64_t axis, int64_t gate, int64_t count = 1) const {
    return b.slice(x, axis, cells * gate, cells * count);
  }
  Value open(size_t activation, Value sums) const { return activations[activation](clip(sums)); }
};

/// What goes with the input's products, and the step that takes their sum.
struct Cell {
  Value bias;
  Step step;
};

struct LayerKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  Cell (*make_cell)(Operation&, const Direction&);
};

/// Entry `index` of the first axis.
Value entry(Builder& b, Value x, int64_t index) {
  return b.reshape(b.slice(x, 0, index, 1), without_axes(b.shape(x), {0}));
}

Value direction_weights(Operation& op, size_t input, int64_t direction) {
  return entry(op, op.ranked(input, 3, "weights"), direction);
}

WeightProduct float_product(Operation& op) {
  return [&op](Value x, size_t weights, int64_t direction) {
    return matmul(op, x, direction_weights(op, weights, direction), false, true);
  };
}

Cell plain_cell(Operation& op, const Direction& d) {
  return {op.apply(Op::add, {d.input_bias, d.recurrent_bias}), [&op, &d](Value sums, const Values& state) {
            return Values{d.open(0, op.apply(Op::add, {d.recur(state[0]), sums}))};
          }};
}

/// The gates are update, reset and candidate.
Cell gru_cell(Operation& op, const Direction& d) {
  const bool resets_product = op.attributes.integer("linear_before_reset", 0) != 0;
  const Value weights = op.ensure_shape(direction_weights(op, kRecurrence, d.index), {d.cells * 3, d.cells});
  const auto step = [=, &op, &d](Value sums, const Values& state) {
    const Value hidden = state[0];
    const Value products = resets_product ? op.apply(Op::add, {d.recur(hidden), d.recurrent_bias})
                                          : matmul(op, hidden, d.part(op, weights, 0, 0, 2), false, true);
    const auto gate = [&](int64_t index) {
      return d.open(0, op.apply(Op::add, {d.part(op, products, 1, index), d.part(op, sums, 1, index)}));
    };
    const Value reset = op.apply(Op::mul, {gate(1), resets_product ? d.part(op, products, 1, 2) : hidden});
    const Value recalled = resets_product ? reset : matmul(op, reset, d.part(op, weights, 0, 2), false, true);
    const Value candidate = d.open(1, op.apply(Op::add, {recalled, d.part(op, sums, 1, 2)}));
    const Value kept = op.apply(Op::mul, {gate(0), op.apply(Op::sub, {hidden, candidate})});
    return Values{op.apply(Op::add, {candidate, kept})};
  };
  return {resets_product ? d.input_bias : op.apply(Op::add, {d.input_bias, d.recurrent_bias}), step};
}

Cell lstm_cell(Operation& op, const Direction& d) {
  enum Order : uint8_t { kInput, kOutput, kForget, kCandidate };
  const bool is_coupled = op.attributes.flag("input_forget", false);
  std::optional<Value> peepholes = op.optional_input(kPeepholes);
  if (peepholes)
    peepholes = entry(op, op.ensure_shape(*peepholes, {op.shape(op.input(kWeights))[0], d.cells * 3}), d.index);
  const auto step = [=, &op, &d](Value input_sums, const Values& state) {
    const Value sums = op.apply(Op::add, {d.recur(state[0]), input_sums});
    const auto gate = [&](Order index, Value cell) {
      const Value x = d.part(op, sums, 1, index);
      if (!peepholes) return d.open(0, x);
      return d.open(0, op.apply(Op::add, {x, op.apply(Op::mul, {cell, d.part(op, *peepholes, 0, index)})}));
    };
    const Value admitted = gate(kInput, state[1]);
    const Value kept =
        is_coupled ? op.apply(Op::sub, {op.scalar(op.dtype(sums), 1), admitted}) : gate(kForget, state[1]);
    const Value news = op.apply(Op::mul, {admitted, d.open(1, d.part(op, sums, 1, kCandidate))});
    const Value cell = op.apply(Op::add, {news, op.apply(Op::mul, {kept, state[1]})});
    const Value shown = gate(kOutput, cell);
    return Values{op.apply(Op::mul, {shown, d.activations[2](cell)}), cell};
  };
  return {op.apply(Op::add, {d.input_bias, d.recurrent_bias}), step};
}

std::vector<Direction> read_directions(Operation& op, const LayerKind& kind, int64_t count,
                                       const WeightProduct& product) {
  const Value given = op.ranked(kRecurrence, 3, "R");
  const Dim cells = op.attributes.has("hidden_size") ? op.attributes.integer("hidden_size") : op.shape(given)[2];
  const Dim width = cells * kind.gates;
  require_equal(op, {op.shape(op.ranked(kWeights, 3, "W"))[0], op.shape(given)[0]}, {count, count},
                "its weights are not for as many directions as it has");
  const Value bias = op.has_input(kBias) ? op.ensure_shape(op.input(kBias), {count, width * 2})
                                         : op.filled(op.dtype(op.input()), {count, width * 2}, 0);
  const auto read_parameters = [&](std::string_view name) {
    const std::vector<double> list = op.attributes.reals(name, std::vector<double>{});
    return std::deque<double>(list.begin(), list.end());
  };
  std::deque<double> alphas = read_parameters("activation_alpha");
  std::deque<double> betas = read_parameters("activation_beta");
  const std::vector<std::string> names = op.attributes.texts("activations", kind.activations);
  const size_t each = kind.activations.size();
  require(names.size() == each || names.size() == 2 * each, "it needs {} activations for each direction, but has {}",
          each, names.size());
  Transform clip = std::identity();
  if (op.attributes.has("clip"))
    clip = [&op, limit = op.attributes.real("clip")](Value x) { return op.clamp(x, -limit, limit); };

  std::vector<Direction> directions;
  for (int64_t index = 0; index < count; ++index) {
    std::vector<Transform> activations;
    activations.reserve(each);
    for (size_t i = 0; i < each; ++i)
      activations.push_back(named_activation(op, names[(index * each + i) % names.size()], alphas, betas));
    const Value own = entry(op, bias, index);
    const auto recur = [=, &op, &product](Value hidden) {
      return op.ensure_shape(product(hidden, kRecurrence, index), {op.shape(hidden)[0], width});
    };
    directions.push_back({index, cells, recur, op.slice(own, 0, 0, width), op.slice(own, 0, width, width),
                          std::move(activations), clip});
  }
  return directions;
}

/// [batch, 1], unless all sequences are known to be of full length.
std::optional<Value> read_lengths(Operation& op, Dim steps, Dim batch) {
  if (!op.has_input(kLengths)) return std::nullopt;
  const Value lengths = op.ensure_shape(op.input(kLengths), {batch});
  const std::optional<Shape> known = known_dims(op.graph(), lengths);
  if (known && *known == Shape(known->size(), steps)) return std::nullopt;
  return op.reshape(checked_indices(op, lengths, steps + 1), {batch, 1});
}

/// Beyond a sequence's length, its state stays as it is and its results are zero.
Value run_ragged(Operation& op, Value sums, Value lengths, Timeline timeline, Values& state, const Step& step) {
  const Shape shape = op.shape(sums);
  const Value is_live = op.apply(Op::less, {positions(op, shape[0], 2), lengths});
  const auto guarded = [&](Value input, const Values& before) {
    const Value has_ended = op.apply(Op::equal, op.slice(input, 1, shape[2], 1), 0);
    Values after = step(op.slice(input, 1, 0, shape[2]), before);
    for (size_t i = 0; i < after.size(); ++i) after[i] = op.apply(Op::select, {has_ended, before[i], after[i]});
    return after;
  };
  const Value flagged = op.concat({sums, op.cast(is_live, op.dtype(sums))}, 2);
  const Value results = run_steps(op, flagged, timeline, state, guarded, op.static_only());
  const Value zero = op.scalar(op.dtype(sums), 0);
  for (Value& last : state) last = op.apply(Op::select, {op.apply(Op::equal, lengths, 0), zero, last});
  return op.apply(Op::select, {is_live, results, zero});
}

void recurrent_layer(Operation& op, const LayerKind& kind, const WeightProduct& product) {
  const size_t way = op.attributes.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t count = way == 2 ? 2 : 1;
  const bool is_batch_first = op.attributes.flag("layout", false);
  const auto swapped = [&](Value x) { return is_batch_first ? op.transpose(x, {1, 0, 2}) : x; };
  const Value x = swapped(op.ranked(kSequence, 3, "input"));
  const Dim steps = op.shape(x)[0];
  const Dim batch = op.shape(x)[1];
  const std::optional<Value> lengths = read_lengths(op, steps, batch);

  std::vector<Values> outputs(1 + kind.states);
  for (const Direction& d : read_directions(op, kind, count, product)) {
    Values state;
    for (size_t input = kFirstState; input < kFirstState + kind.states; ++input) {
      const Shape shape = {count, batch, d.cells};
      const Value all = op.has_input(input) ? op.ensure_shape(swapped(op.ranked(input, 3, "initial state")), shape)
                                            : op.filled(op.dtype(x), shape, 0);
      state.push_back(entry(op, all, d.index));
    }
    const Cell cell = kind.make_cell(op, d);
    const Value products = op.ensure_shape(product(x, kWeights, d.index), {steps, batch, d.cells * kind.gates});
    const Value sums = op.apply(Op::add, {products, cell.bias});
    const Timeline timeline{.backward = way == 1 || d.index == 1};
    outputs[0].push_back(lengths ? run_ragged(op, sums, *lengths, timeline, state, cell.step)
                                 : run_steps(op, sums, timeline, state, cell.step, op.static_only()));
    for (size_t i = 0; i < kind.states; ++i) outputs[i + 1].push_back(state[i]);
  }
  const Value results = stack(op, outputs[0], 1);
  op.give(is_batch_first ? op.transpose(results, {2, 0, 1, 3}) : results);
  for (size_t i = 1; i < outputs.size(); ++i) op.give(swapped(stack(op, outputs[i], 0)));
}

void rnn(Operation& op) { recurrent_layer(op, {1, 1, {"Tanh"}, plain_cell}, float_product(op)); }
void gru(Operation& op) { recurrent_layer(op, {3, 1, {"Sigmoid", "Tanh"}, gru_cell}, float_product(op)); }
void lstm(Operation& op) { lower_lstm(op, float_product(op)); }

constexpr Lowering kLowerings[] = {{"GRU", 3, 6, gru}, {"LSTM", 3, 8, lstm}, {"RNN", 3, 6, rnn}};

}  // namespace

void lower_lstm(Operation& op, const WeightProduct& product) {
  recurrent_layer(op, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell}, product);
}

Lowerings recurrent_lowerings() { return kLowerings; }

}  // namespace kiln::onnx
