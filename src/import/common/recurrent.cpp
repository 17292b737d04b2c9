#include "import/common/recurrent.h"

#include <algorithm>

#include "import/common/control_flow.h"
#include "import/common/dimensions.h"
#include "import/common/geometry.h"
#include "import/common/movement.h"
#include "import/common/normalization.h"

namespace kiln {
namespace {

/// Each unrolled step adds launches to the library, and planning their memory takes quadratic time.
constexpr int64_t kShortSequence = 128;
constexpr int64_t kMostUnrolledSteps = 2048;

/// A step's nodes, which are recorded where the weights are, to be emitted again inside a loop. The first copy reads
/// zeros, and nothing uses it.
class RecordedStep {
 public:
  RecordedStep(Builder& b, const Type& input, const Values& state, const Step& step) : graph_(b.graph()) {
    std::vector<Type> types = graph_.types(state);
    types.insert(types.begin(), input);
    for (const Type& type : types) {
      const Value zero = b.with_rank(b.scalar(type.dtype, 0), type.rank());
      parameters_.push_back(b.emit(Op::broadcast, {zero}, ShapeAttrs{type.shape}));
    }
    const size_t first = graph_.nodes().size();
    results_ = step(parameters_[0], {parameters_.begin() + 1, parameters_.end()});

    std::set<Value> varying(parameters_.begin(), parameters_.end());
    std::set<Value> captured;
    const auto varies = [&](Value value) { return varying.contains(value); };
    for (size_t index = first; index < graph_.nodes().size(); ++index) {
      const Node& node = graph_.nodes()[index];
      if (std::ranges::none_of(node.inputs, varies)) continue;
      nodes_.push_back(&node);
      std::ranges::remove_copy_if(node.inputs, std::inserter(captured, captured.end()), varies);
      varying.insert(node.outputs.begin(), node.outputs.end());
    }
    captured_.assign(captured.begin(), captured.end());
  }

  /// What the step reads that is the same each time.
  const Values& captured() const { return captured_; }

  /// `arguments` are the input, the state, and then the captured values as `b` knows them.
  Values replay(Builder& b, const Values& arguments) const {
    std::map<Value, Value> copies;
    auto next = arguments.begin();
    for (const Values* originals : {&parameters_, &captured_}) {
      for (const Value original : *originals) copies[original] = *next++;
    }
    const auto copies_of = [&](Values values) {
      for (Value& value : values) value = copies.at(value);
      return values;
    };
    for (const Node* node : nodes_) {
      const Values outputs = b.emit_all(node->op, copies_of(node->inputs), node->attributes);
      for (size_t i = 0; i < outputs.size(); ++i) copies[node->outputs[i]] = outputs[i];
    }
    return copies_of(results_);
  }

 private:
  const Graph& graph_;
  Values parameters_;
  Values captured_;
  Values results_;
  std::vector<const Node*> nodes_;
};

Value loop_steps(Builder& b, Value sequence, Timeline timeline, Values& state, const Step& step) {
  const Ints time_first = timeline.time_major ? Ints{0, 1, 2} : Ints{1, 0, 2};
  const int64_t axis = time_first[0];
  const Dim steps = b.shape(sequence)[axis];
  const Shape& each = b.shape(state[0]);
  const RecordedStep recorded(b, {b.dtype(sequence), without_axes(b.shape(sequence), {axis})}, state, step);

  // The loop's values are the count, the results so far, the state, the captured values and the sequence.
  Values carried = {b.scalar(DType::i32, 0), b.filled(b.dtype(state[0]), {steps, element_count(each)}, 0)};
  carried.insert(carried.end(), state.begin(), state.end());
  Values fixed = recorded.captured();
  fixed.push_back(sequence);
  const auto goes_on = [&](Builder& inner, const Values& values) {
    return Values{inner.apply(Op::less, {values[0], scalar_of(inner, steps, DType::i32)})};
  };
  const auto advance = [&](Builder& inner, const Values& values) {
    const Value time =
        timeline.backward ? inner.apply(Op::sub, {scalar_of(inner, steps - 1, DType::i32), values[0]}) : values[0];
    Values arguments = {inner.gather(values.back(), time, axis)};
    arguments.insert(arguments.end(), values.begin() + 2, values.end() - 1);
    Values next = recorded.replay(inner, arguments);
    const Values write = {values[1], inner.reshape(time, {1}), inner.reshape(next[0], {1, element_count(each)})};
    next.insert(next.begin(), {inner.apply(Op::add, values[0], 1), inner.emit(Op::scatter, write, ScatterAttrs{})});
    return next;
  };
  const Values last = loop(b, carried, fixed, goes_on, advance);
  state.assign(last.begin() + 2, last.end());
  return b.transpose(b.reshape(last[1], {steps, each[0], each[1]}), time_first);
}

Value normalize(Builder& b, Value x, const LayerNorm& norm) {
  constexpr double kEpsilon = 1e-8;
  const Value unit = standardize(b, x, {1}, kEpsilon).result;
  return b.apply(Op::add, {b.apply(Op::mul, {unit, norm.weights}), norm.bias});
}

}  // namespace

Value run_steps(Builder& b, Value sequence, Timeline timeline, Values& state, const Step& step, bool avoid_loop) {
  if (b.rank(sequence) == 2) return (state = step(sequence, state))[0];
  const int64_t axis = timeline.time_major ? 0 : 1;
  const Dim length = b.shape(sequence)[axis];
  if (length == 0) {
    Shape nothing = b.shape(state[0]);
    nothing.insert(nothing.begin() + axis, 0);
    return b.filled(b.dtype(state[0]), nothing, 0);
  }
  if (!length.is_constant() || (length.constant() > kShortSequence && !avoid_loop))
    return loop_steps(b, sequence, timeline, state, step);

  const int64_t steps = length.constant();
  if (steps > kMostUnrolledSteps) {
    unsupported(
        "its sequence has {} steps, but from 1 to {} can be unrolled; give a shape in that range, and feed a "
        "longer sequence in pieces or use the dynamic executor",
        steps, kMostUnrolledSteps);
  }
  Values results(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = timeline.backward ? steps - 1 - i : i;
    state = step(b.reshape(b.slice(sequence, axis, time, 1), without_axes(b.shape(sequence), {axis})), state);
    results[time] = state[0];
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
