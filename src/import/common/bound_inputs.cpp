#include "import/common/bound_inputs.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "ir/infer.h"
#include "support/text.h"

namespace kiln {
namespace {

std::optional<size_t> find_port(const std::vector<Port>& ports, const std::string& name) {
  for (const auto member : {&Port::name, &Port::alias}) {
    const auto port = std::ranges::find(ports, name, member);
    if (port != ports.end() && !name.empty()) return port - ports.begin();
  }
  return std::nullopt;
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

void require_input(const Module& module, const std::string& name, std::string_view purpose) {
  const auto has_it = [&](const Function& function) { return find_port(function.inputs, name).has_value(); };
  if (std::ranges::any_of(module.functions, has_it)) return;
  fail("there is no input {} {}; {}", quote(name), purpose, suggest(name, names_of(module.functions.front().inputs)));
}

/// By the position of each input that `named` names: what it gives for that input.
template <class T>
std::map<size_t, T> by_position(const Function& function, const std::map<std::string, T>& named) {
  std::map<size_t, T> found;
  for (const auto& [name, item] : named) {
    const std::optional<size_t> index = find_port(function.inputs, name);
    require(!index || found.emplace(*index, item).second, "the input {} is given under both its names; leave one out",
            quote(name));
  }
  return found;
}

const Type& input_type(const Function& function, size_t index) {
  return function.body.type(function.body.inputs()[index]);
}

bool is_open(Dim dim) { return !dim.is_constant() || dim == -1; }

bool may_be_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return x == y || is_open(x) || is_open(y); });
}

bool is_same_number(const Tensor& a, const Tensor& b, int64_t index) {
  return a.real(index) == b.real(index) &&
         (is_float(a.dtype()) || is_float(b.dtype()) || a.integer(index) == b.integer(index));
}

Tensor converted(std::string_view input, const Tensor& value, DType dtype) {
  if (value.dtype() == dtype) return value;
  const Tensor result = is_float(value.dtype()) || is_float(dtype)
                            ? Tensor::of_reals(dtype, value.extents(), value.reals())
                            : Tensor::of_integers(dtype, value.extents(), value.integers());
  for (int64_t i = 0, count = value.size(); i < count; ++i) {
    const bool holds = is_float(dtype) ? std::isfinite(result.real(i)) == std::isfinite(value.real(i))
                                       : is_same_number(result, value, i);
    if (!holds)
      fail("the input {} is {}, which cannot hold {}; give another constant", quote(input), name_of(dtype),
           value.real(i));
  }
  return result;
}

/// Computes some inputs by nodes that have no operands.
void supply_inputs(Function& function, const std::map<size_t, Node>& suppliers) {
  const Graph& old = function.body;
  Graph graph;
  Values replacements(old.value_count());
  const auto replace = [&](Value from, Value to) {
    replacements[from.id] = to;
    graph.set_name(to, old.name(from));
  };
  const auto replaced = [&](Values values) {
    for (Value& value : values) value = replacements[value.id];
    return values;
  };

  std::vector<Port> inputs;
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    if (suppliers.contains(i)) continue;
    inputs.push_back(function.inputs[i]);
    replace(old.inputs()[i], graph.add_input(input_type(function, i)));
  }
  for (const auto& [index, node] : suppliers) replace(old.inputs()[index], graph.add_node(node).output());
  for (const Node& node : old.nodes()) {
    const Node& copy = graph.add_node({node.op, replaced(node.inputs), node.attributes, node.regions, node.provenance});
    for (size_t i = 0; i < node.outputs.size(); ++i) replace(node.outputs[i], copy.outputs[i]);
  }
  graph.set_outputs(replaced(old.outputs()));
  function.inputs = std::move(inputs);
  function.body = std::move(graph);
}

void require_fixed_shape(const Port& input, const Type& type, std::string_view role) {
  if (is_static(type.shape)) return;
  Symbols symbols;
  for (const Dim& dim : type.shape) dim.collect_symbols(symbols);
  fail("the input {} is {}, but {} must have a fixed shape; give {}, or --shape", quote(input.name), to_string(type),
       role, join(symbols, " ", [](const std::string& name) { return "--dim " + name + "=N"; }));
}

/// Entry functions share the variable of inputs that have one name.
StateAttrs declare_state(Module& module, const Port& input, const Type& type) {
  require_fixed_shape(input, type, "state");
  const StateVariable variable{"input:" + input.name,
                               Tensor::filled(type.dtype, type.extents(), static_cast<double>(input.zero_point))};
  const auto known = std::ranges::find(module.state, variable.name, &StateVariable::name);
  if (known == module.state.end()) {
    module.state.push_back(variable);
  } else {
    require(known->initial == variable.initial,
            "the input {} has different types in different signatures; compile them apart", quote(input.name));
  }
  return {variable.name, type};
}

void keep_states(Module& module, Function& function, const std::map<size_t, std::string>& output_by_input) {
  Builder b(function.body);
  std::map<size_t, Node> reads;
  std::set<size_t> written;
  for (const auto& [index, name] : output_by_input) {
    const std::optional<size_t> position = find_port(function.outputs, name);
    if (!position)
      fail("there is no output {} to keep as state; {}", quote(name), suggest(name, names_of(function.outputs)));
    const Port& input = function.inputs[index];
    const Port& output = function.outputs[*position];
    const StateAttrs state = declare_state(module, input, input_type(function, index));
    const Value next = function.body.outputs()[*position];
    require(b.dtype(next) == state.type.dtype && may_be_equal(b.shape(next), state.type.shape),
            "the output {} is {}, so it cannot become the input {}, which is {}; pair tensors of one type and shape",
            quote(name), to_string(b.type(next)), quote(input.name), to_string(state.type));
    require(input.scale == output.scale && input.zero_point == output.zero_point,
            "the output {} and the input {} are quantised differently; give both one scale and zero point", quote(name),
            quote(input.name));
    b.emit_all(Op::write_state, {b.ensure_shape(next, state.type.shape)}, state);
    reads[index] = {Op::read_state, {}, state, {}};
    written.insert(*position);
  }

  if (written.size() < function.outputs.size()) {
    Values results = function.body.outputs();
    for (auto position = written.rbegin(); position != written.rend(); ++position) {
      results.erase(results.begin() + static_cast<ptrdiff_t>(*position));
      function.outputs.erase(function.outputs.begin() + static_cast<ptrdiff_t>(*position));
    }
    function.body.set_outputs(results);
  }
  supply_inputs(function, reads);
}

}  // namespace

Tensor fit_constant(std::string_view input, const Tensor& value, DType dtype, const std::optional<Shape>& shape) {
  Tensor typed = converted(input, value, dtype);
  if (!shape || may_be_equal(*shape, typed.type().shape)) return typed;
  require(typed.size() == 1, "the input {} is {}, but its constant is {}; give an array of the input's shape",
          quote(input), to_string(*shape), to_string(value.extents()));
  Ints extents;
  for (const Dim& dim : *shape) extents.push_back(is_open(dim) ? 1 : dim.constant());
  check_type({dtype, to_shape(extents)});
  TensorBuffer filled(dtype, extents);
  for (int64_t i = 0, count = filled.size(); i < count; ++i) filled.set_element(i, typed.element(0));
  return std::move(filled).finish();
}

DimBindings dims_of_constants(const Module& module, const std::map<std::string, Tensor>& constants) {
  DimBindings dims;
  for (const Function& function : module.functions) {
    for (const auto& [index, value] : by_position(function, constants)) {
      const Shape& shape = input_type(function, index).shape;
      if (shape.size() != value.extents().size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (const std::optional<std::string> name = shape[axis].as_symbol()) dims.emplace(*name, value.extents()[axis]);
      }
    }
  }
  return dims;
}

void bind_constants(Module& module, const std::map<std::string, Tensor>& constants) {
  for (const auto& [name, value] : constants) require_input(module, name, "to bind to a constant");
  for (Function& function : module.functions) {
    std::map<size_t, Node> nodes;
    for (const auto& [index, value] : by_position(function, constants)) {
      const Port& input = function.inputs[index];
      const Type& type = input_type(function, index);
      const Tensor fitted = fit_constant(input.name, value, type.dtype, type.shape);
      require_fixed_shape(input, type, "a constant");
      nodes[index] = {Op::constant, {}, ConstantAttrs{fitted}, {}};
    }
    if (!nodes.empty()) supply_inputs(function, nodes);
  }
}

void keep_states(Module& module, const std::map<std::string, std::string>& output_by_input) {
  for (const auto& [input, output] : output_by_input) require_input(module, input, "to keep as state");
  for (Function& function : module.functions) {
    if (const auto pairs = by_position(function, output_by_input); !pairs.empty()) keep_states(module, function, pairs);
  }
}

}  // namespace kiln
