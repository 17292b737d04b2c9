#include "import/common/control_flow.h"

#include "import/common/constants.h"
#include "import/common/dimensions.h"
#include "interpret/symbolic.h"

namespace kiln {
namespace {

/// Emits the value again inside the region if it is known, and else returns `input`.
Value as_known_inside(const Graph& outer, Value value, Builder& inner, Value input) {
  const Type& type = outer.type(value);
  if (const std::optional<Tensor> constant = evaluate_constant(outer, value)) return inner.constant(*constant);
  if (!SymbolicEvaluator::follows(type) || type.dtype == DType::boolean) return input;
  // A shape that is known in part keeps that part.
  Values parts;
  bool any_known = false;
  const Value flat = inner.reshape(input, {element_count(type.shape)});
  SymbolicEvaluator symbolic(outer);
  for (const std::optional<Dim>& element : symbolic.elements(value)) {
    parts.push_back(element ? vector_of(inner, {*element}, type.dtype) : inner.slice(flat, 0, std::ssize(parts), 1));
    any_known = any_known || element.has_value();
  }
  return any_known ? inner.reshape(inner.concat(parts, 0), type.shape) : input;
}

Value as_condition(Builder& b, Value value) {
  require(b.dtype(value) == DType::boolean, "the condition must be boolean, not {}", to_string(b.type(value)));
  return b.reshape(value, {});
}

void require_alike(const Type& a, const Type& b, std::string_view what, size_t index) {
  require(a.dtype == b.dtype, "{} {} is both {} and {}", what, index, to_string(a), to_string(b));
  if (a.rank() != b.rank()) {
    unsupported("{} {} is both {} and {}, but ranks must be fixed; reshape it to one rank in the model", what, index,
                to_string(a), to_string(b));
  }
}

/// Whether there were any.
bool open_empty_axes(Graph& graph, std::vector<Type>& types) {
  bool any = false;
  for (Type& type : types) {
    for (Dim& dim : type.shape) {
      if (dim != 0) continue;
      dim = graph.fresh_symbol();
      any = true;
    }
  }
  return any;
}

}  // namespace

Graph trace_region(Builder& outer, const std::vector<Type>& changing, const Values& fixed, const RegionBody& body) {
  Graph region = outer.graph().new_region();
  for (const Type& type : changing) region.add_input(type);
  for (const Value value : fixed) region.add_input(outer.type(value));
  Builder inner(region);
  inner.set_provenance(outer.provenance());
  Values arguments = region.inputs();
  for (size_t i = 0; i < fixed.size(); ++i) {
    Value& argument = arguments[changing.size() + i];
    argument = as_known_inside(outer.graph(), fixed[i], inner, argument);
  }
  region.set_outputs(body(inner, arguments));
  return region;
}

Symbols symbols_bound_within(const Graph& region) {
  Symbols symbols;
  for (const Node& node : region.nodes()) symbols.merge(symbols_bound_by(region, node));
  return symbols;
}

Symbols symbols_of_one_pass(const Graph& body, const std::vector<Type>& initial) {
  Symbols symbols = symbols_bound_within(body);
  for (size_t i = 0; i < initial.size(); ++i) {
    const Shape& shape = body.type(body.inputs()[i]).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != initial[i].shape[axis]) shape[axis].collect_symbols(symbols);
    }
  }
  return symbols;
}

Values branch(Builder& b, Value condition, const Values& arguments, const RegionBody& if_true,
              const RegionBody& if_false) {
  condition = as_condition(b, condition);
  if (const std::optional<Tensor> known = evaluate_constant(b.graph(), condition))
    return (known->integer(0) != 0 ? if_true : if_false)(b, arguments);
  std::vector<Graph> regions;
  for (const RegionBody* body : {&if_true, &if_false}) regions.push_back(trace_region(b, {}, arguments, *body));
  std::vector<Type> results = regions[0].types(regions[0].outputs());
  const std::vector<Type> others = regions[1].types(regions[1].outputs());
  require(results.size() == others.size(), "the branches give {} and {} results", results.size(), others.size());
  // Axes that go together in both branches stay together.
  std::map<std::pair<std::string, std::string>, Dim> merged;
  for (size_t i = 0; i < results.size(); ++i) {
    require_alike(results[i], others[i], "result", i);
    for (int64_t axis = 0; axis < results[i].rank(); ++axis) {
      Dim& dim = results[i].shape[axis];
      if (dim == others[i].shape[axis]) continue;
      const auto [entry, is_new] = merged.try_emplace({dim.to_string(), others[i].shape[axis].to_string()});
      if (is_new) entry->second = b.graph().fresh_symbol();
      dim = entry->second;
    }
  }
  Values operands = arguments;
  operands.insert(operands.begin(), condition);
  return b.emit_all(Op::if_else, operands, BranchAttrs{results}, std::move(regions));
}

Values loop(Builder& b, const Values& carried, const Values& fixed, const RegionBody& condition,
            const RegionBody& body) {
  const std::vector<Type> initial = b.graph().types(carried);
  std::vector<Type> types = initial;
  std::vector<Graph> regions(2);
  for (bool settled = false; !settled;) {
    try {
      regions[1] = trace_region(b, types, fixed, body);
    } catch (const Error&) {
      // A value that starts empty is there to grow, and the body may hold a branch that reads it once it has.
      if (!open_empty_axes(b.graph(), types)) throw;
      continue;
    }
    const std::vector<Type> next = regions[1].types(regions[1].outputs());
    require(next.size() == types.size(), "the loop carries {} values, but its body gives {}", types.size(),
            next.size());
    settled = true;
    for (size_t i = 0; i < types.size(); ++i) {
      require_alike(types[i], next[i], "the loop's value", i);
      for (int64_t axis = 0; axis < types[i].rank(); ++axis) {
        Dim& dim = types[i].shape[axis];
        if (dim != initial[i].shape[axis] || dim == next[i].shape[axis]) continue;
        dim = b.graph().fresh_symbol();
        settled = false;
      }
    }
  }
  Values outputs = regions[1].outputs();
  outputs.insert(outputs.end(), regions[1].inputs().begin() + std::ssize(carried), regions[1].inputs().end());
  regions[1].set_outputs(outputs);
  regions[0] = trace_region(b, types, fixed, [&](Builder& inner, const Values& arguments) {
    const Values results = condition(inner, arguments);
    require(results.size() == 1, "the loop's condition gives {} results, not one", results.size());
    return Values{as_condition(inner, results[0])};
  });
  Values operands = carried;
  operands.insert(operands.end(), fixed.begin(), fixed.end());
  Values results = b.emit_all(Op::while_loop, operands, {}, std::move(regions));
  results.resize(carried.size());
  return results;
}

}  // namespace kiln
