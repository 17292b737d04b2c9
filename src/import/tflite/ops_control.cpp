// The operators that run other subgraphs, and those of resource variables.
#include <algorithm>

#include "import/common/constants.h"
#include "import/common/control_flow.h"
#include "import/tflite/lowerer.h"
#include "import/tflite/lowerings.h"
#include "import/tflite/resource_uses.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

RegionBody subgraph_body(Operator& op, int64_t subgraph) {
  return [&op, subgraph](Builder& b, const Values& arguments) { return op.lowerer.call(b, subgraph, arguments); };
}

void lower_if(Operator& op) {
  const Values inputs = op.inputs();
  const RegionBody if_true = subgraph_body(op, op.options.integer(0));
  const RegionBody if_false = subgraph_body(op, op.options.integer(1));
  op.set_outputs(branch(op, inputs[0], {inputs.begin() + 1, inputs.end()}, if_true, if_false), "branch");
}

/// Halves the candidates, of which the first is number `first`. `values` are the number and then the arguments.
Values choose(Operator& op, Builder& b, std::span<const int64_t> candidates, size_t first, const Values& values) {
  if (candidates.size() == 1) return op.lowerer.call(b, candidates[0], {values.begin() + 1, values.end()});
  const size_t half = candidates.size() / 2;
  return branch(
      b, b.apply(Op::less, values[0], static_cast<double>(first + half)), values,
      [&](Builder& inner, const Values& given) { return choose(op, inner, candidates.first(half), first, given); },
      [&](Builder& inner, const Values& given) {
        return choose(op, inner, candidates.subspan(half), first + half, given);
      });
}

/// A number that is out of range chooses the last branch.
void lower_case(Operator& op) {
  const Ints branches = op.options.integers(0);
  require(!branches.empty(), "it has no branch");
  Values values = op.inputs();
  const Value number = op.cast(op.reshape(op.integer_input(0, "branch number"), {}), DType::i64);
  values[0] = op.apply(Op::select, {op.apply(Op::less, number, 0), op.scalar(DType::i64, INT32_MAX), number});
  op.set_outputs(choose(op, op, branches, 0, values), "branch");
}

/// Sorts a loop's values into those that its body changes and those that it hands on. What is known of the latter,
/// such as that they are weights, sizes or handles, is then known inside the loop too.
class LoopValues {
 public:
  LoopValues(Operator& op, const Subgraph& body) {
    const size_t count = op.input_count();
    require(body.inputs.size() == count && body.outputs.size() == count,
            "it has {}, but its body takes {} and gives {}", counted(count, "input"), body.inputs.size(),
            body.outputs.size());
    for (size_t i = 0; i < count; ++i) {
      const bool is_handle = op.input_info(i).is_resource();
      (is_handle || body.inputs[i] == body.outputs[i] ? fixed_ : carried_).push_back(i);
      if (is_handle) handles_.push_back(i);
    }
  }

  Values carried(const Values& all) const { return picked(all, carried_); }
  Values fixed(const Values& all) const { return picked(all, fixed_); }

  /// From the carried values, followed by the fixed ones, to the model's order.
  Values in_order(const Values& sorted) const {
    Values all(sorted.size());
    auto next = sorted.begin();
    for (const std::vector<size_t>* places : {&carried_, &fixed_}) {
      for (const size_t place : *places) all[place] = *next++;
    }
    return all;
  }

  void require_same_handles(const Graph& graph, const Values& before, const Values& after) const {
    for (const size_t i : handles_) {
      if (evaluate_constant(graph, before[i]) != evaluate_constant(graph, after[i]))
        unsupported("its value {} is a different variable from pass to pass; loop over the variables' values instead",
                    i);
    }
  }

 private:
  static Values picked(const Values& all, const std::vector<size_t>& places) {
    Values values;
    for (const size_t place : places) values.push_back(all[place]);
    return values;
  }

  std::vector<size_t> carried_;
  std::vector<size_t> fixed_;
  std::vector<size_t> handles_;
};

void lower_while(Operator& op) {
  const int64_t condition = op.options.integer(0);
  const int64_t body = op.options.integer(1);
  const LoopValues values(op, op.lowerer.subgraph(body));
  const Values inputs = op.inputs(0);
  const Values fixed = values.fixed(inputs);
  const auto test = [&](Builder& b, const Values& sorted) {
    return op.lowerer.call(b, condition, values.in_order(sorted));
  };
  const auto step = [&](Builder& b, const Values& sorted) {
    const Values before = values.in_order(sorted);
    const Values after = op.lowerer.call(b, body, before);
    values.require_same_handles(b.graph(), before, after);
    return values.carried(after);
  };
  Values results = loop(op, values.carried(inputs), fixed, test, step);
  results.insert(results.end(), fixed.begin(), fixed.end());
  op.set_outputs(values.in_order(results), "body");
}

/// The subgraph runs now, so that creating or resetting an instance only copies its results.
void lower_call_once(Operator& op) {
  if (op.tensors().role() != Role::entry)
    unsupported("it is inside another operator's subgraph; export the model with its initialiser in the main graph");
  const int64_t subgraph = op.options.integer(0);
  op.lowerer.variables().initialize(subgraph, [&](Builder& b) { op.lowerer.call(b, subgraph, {}); });
}

Value handle_input(Operator& op) {
  require(op.input_info(0).is_resource(), "tensor {} is not the handle of a variable", quote(op.input_info(0).name));
  return op.input();
}

void lower_var_handle(Operator& op) {
  require(op.output_info().is_resource(), "tensor {} is not the handle of a variable", quote(op.output_info().name));
  op.set_output(op.lowerer.variables().handle(op, resource_name(op.options)));
}

void read_variable(Operator& op) { op.set_output(op.lowerer.variables().read(op, handle_input(op), op.output_info())); }

void assign_variable(Operator& op) {
  const Value handle = handle_input(op);
  op.lowerer.variables().assign(op, handle, op.input(1), op.input_info(1));
}

using enum OptionsKind;

constexpr Lowering kLowerings[] = {
    {"ASSIGN_VARIABLE", 2, none, assign_variable, Takes::either},
    {"ASSIGN_VARIABLE", 2, none, assign_variable, Takes::complex},
    {"CALL_ONCE", 0, call_once, lower_call_once},
    {"IF", kAnyNumber, if_else, lower_if, Takes::either},
    {"IF", kAnyNumber, if_else, lower_if, Takes::complex},
    {"READ_VARIABLE", 1, none, read_variable, Takes::either},
    {"READ_VARIABLE", 1, none, read_variable, Takes::complex},
    {"STABLEHLO_CASE", kAnyNumber, stablehlo_case, lower_case, Takes::either},
    {"STABLEHLO_WHILE", kAnyNumber, stablehlo_while, lower_while, Takes::either},
    {"VAR_HANDLE", 0, var_handle, lower_var_handle},
    {"WHILE", kAnyNumber, while_loop, lower_while, Takes::either},
    {"WHILE", kAnyNumber, while_loop, lower_while, Takes::complex},
};

}  // namespace

Lowerings control_lowerings() { return kLowerings; }

}  // namespace kiln::tflite
