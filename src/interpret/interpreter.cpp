#include "interpret/interpreter.h"

#include <algorithm>

#include "interpret/primitives.h"
#include "interpret/routines.h"
#include "ir/composites.h"
#include "ir/infer.h"
#include "ir/symbols.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace kiln {
namespace {

/// One call of an entry function.
struct Activation {
  const Module& module;
  std::map<std::string, Tensor>& state;
  const Interpreter::Observer& observer;
  DimBindings bindings{};

  Shape bound(Shape shape) const {
    for (Dim& dim : shape) dim = dim.evaluate(bindings);
    return shape;
  }

  /// A copy of the node with numbers in place of its symbolic dimensions.
  Node bound(Node node) const {
    auto visit = [&]<class Field>(std::string_view /*name*/, Field& field) {
      if constexpr (std::is_same_v<Field, Shape>) field = bound(field);
      if constexpr (std::is_same_v<Field, Dim>) field = field.evaluate(bindings);
    };
    std::visit([&]<class Attrs>(Attrs& attributes) { Attrs::fields(attributes, visit); }, node.attributes);
    return node;
  }

  Tensors run_composite(const Node& node, const Tensors& operands) {
    Graph graph;
    for (const Tensor& operand : operands) graph.add_input(operand.type());
    Builder builder(graph);
    graph.set_outputs({decompose(builder, node.op, graph.inputs(), node.attributes)});
    return run_graph(graph, operands);
  }

  Tensors run_control(const Graph& graph, const Node& node, Tensors values) {
    const std::vector<BoundAxis> axes = bound_axes(graph, node);
    const auto bind = [&](Tensors results) {
      for (const BoundAxis& bound : axes) bindings[bound.symbol] = results[bound.result].extents()[bound.axis];
      return results;
    };
    if (node.op == Op::if_else) {
      return bind(run_graph(node.regions[values[0].integer(0) != 0 ? 0 : 1], {values.begin() + 1, values.end()}));
    }
    while (run_graph(node.regions[0], bind(values))[0].integer(0) != 0) values = run_graph(node.regions[1], values);
    return values;
  }

  Tensors run_dimension(const Node& node, const Tensors& operands) {
    if (node.op == Op::extents) {
      const Ints extents = to_extents(bound(node.attrs<ShapeAttrs>().shape));
      return {Tensor::of_integers(DType::i64, {std::ssize(extents)}, extents)};
    }
    if (node.op == Op::require_extents) {
      const auto& [values, failure] = node.attrs<RequireAttrs>();
      for (const Dim& value : values) require(value.evaluate(bindings) >= 0, "{}", failure);
      return {};
    }
    const auto& [symbols, limits] = node.attrs<BindAttrs>();
    for (int64_t i = 0; i < std::ssize(symbols); ++i) {
      const int64_t value = operands[0].integer(i);
      const int64_t limit = limits.empty() ? kLargestSymbol : limits[i].evaluate(bindings);
      require(value >= 0 && value <= std::min(limit, kLargestSymbol), "a size of {} is out of range", value);
      bindings[symbols[i].to_string()] = value;
    }
    return {};
  }

  Tensors run_node(const Node& node, const Tensors& operands) {
    check_interrupt();
    if (family_of(node.op) == Family::dimension) return run_dimension(node, operands);
    if (node.op == Op::require) {
      require(std::ranges::count(operands[0].integers(), 0) == 0, "{}", node.attrs<FailureAttrs>().failure);
      return {};
    }
    if (family_of(node.op) == Family::composite) return run_composite(bound(node), operands);
    if (node.op == Op::read_state) return {state.at(node.attrs<StateAttrs>().name)};
    if (node.op == Op::write_state) {
      state.at(node.attrs<StateAttrs>().name) = operands[0];
      return {};
    }
    // Inferring again from the actual operands checks what symbolic shapes left open.
    const Node concrete = bound(node);
    std::vector<Type> types;
    for (const Tensor& operand : operands) types.push_back(operand.type());
    const std::vector<Type> results = infer_types(concrete, types);
    if (family_of(node.op) == Family::routine) return evaluate_routine(concrete, operands, results);
    return {evaluate_primitive(concrete, operands, results[0])};
  }

  Tensors run_graph(const Graph& graph, const Tensors& inputs) {
    Tensors values(graph.value_count());
    std::vector<int> remaining_uses = graph.use_counts();
    const auto define = [&](const Values& defined, const Tensors& tensors) {
      for (size_t i = 0; i < defined.size(); ++i) {
        values[defined[i].id] = tensors[i];
        if (observer && !graph.name(defined[i]).empty()) observer(graph.name(defined[i]), tensors[i]);
      }
    };
    const auto take = [&](const Values& used) {
      Tensors tensors;
      for (const Value value : used) {
        tensors.push_back(values[value.id]);
        if (--remaining_uses[value.id] == 0) values[value.id] = {};
      }
      return tensors;
    };

    define(graph.inputs(), inputs);
    for (const Node& node : graph.nodes()) {
      const auto run = [&] {
        return node.regions.empty() ? run_node(node, take(node.inputs)) : run_control(graph, node, take(node.inputs));
      };
      const auto place = [&] { return describe(module.sources, node.provenance, {}); };
      define(node.outputs, node.provenance.empty() ? run() : in_context(place, run));
    }
    return take(graph.outputs());
  }

  void bind_inputs(const Function& function, const Tensors& inputs) {
    const std::vector<Type> types = function.body.types(function.body.inputs());
    require(inputs.size() == types.size(), "the model takes {}, not {}", counted(types.size(), "input"), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t axis = 0; axis < std::min(types[i].shape.size(), inputs[i].extents().size()); ++axis) {
        if (const auto symbol = types[i].shape[axis].as_symbol()) bindings.emplace(*symbol, inputs[i].extents()[axis]);
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].type() != Type{types[i].dtype, bound(types[i].shape), types[i].is_list}) {
        fail("the input {} must be {}, not {}", quote(function.inputs[i].name), to_string(types[i]),
             to_string(inputs[i].type()));
      }
    }
  }
};

}  // namespace

Tensors Interpreter::run(const Function& function, const Tensors& inputs, const Observer& observer) {
  Activation activation{module_, state_, observer};
  activation.bind_inputs(function, inputs);
  return activation.run_graph(function.body, inputs);
}

void Interpreter::reset() {
  for (const StateVariable& variable : module_.state) state_[variable.name] = variable.initial;
}

Tensors evaluate_node(const Node& node, const Tensors& operands) {
  std::map<std::string, Tensor> no_state;
  return Activation{{}, no_state, {}}.run_node(node, operands);
}

}  // namespace kiln
