#include "ir/verify.h"

#include <algorithm>
#include <set>

#include "ir/infer.h"
#include "ir/symbols.h"
#include "support/text.h"

namespace kiln {
namespace {

template <class Items>
void require_distinct_names(const Items& items, std::string_view kind) {
  std::set<std::string_view> seen;
  for (const auto& item : items) require(seen.insert(item.name).second, "two {} are named {}", kind, quote(item.name));
}

void verify_graph(const Module& module, const Graph& graph, Symbols known);

void require_known(const Symbols& used, const Symbols& known) {
  for (const std::string& symbol : used) require(known.contains(symbol), "nothing binds the dimension {}", symbol);
}

/// Adds the symbols that the node binds to `known`.
void verify_symbols(const Module& module, const Graph& graph, const Node& node, Symbols& known) {
  const Symbols before = node.regions.empty() ? Symbols{} : known;
  Symbols used;
  if (node.op == Op::bind_extents) collect_symbols(node.attrs<BindAttrs>().limits, used);
  require_known(used, known);
  for (const std::string& symbol : symbols_bound_by(graph, node))
    require(known.insert(symbol).second, "the dimension {} is bound twice", symbol);
  for (const Graph& region : node.regions) verify_graph(module, region, node.op == Op::if_else ? before : known);
  if (node.regions.empty()) collect_symbols(graph, node, used);
  for (const Value output : node.outputs) collect_symbols(graph.type(output).shape, used);
  require_known(used, known);
}

void verify_node(const Module& module, const Graph& graph, const Node& node) {
  require(infer_types(node, graph.types(node.inputs)) == graph.types(node.outputs),
          "its result types do not follow from its operands");
  require(std::ranges::adjacent_find(node.provenance, std::greater_equal()) == node.provenance.end(),
          "its sources do not ascend");
  for (const int64_t source : node.provenance) {
    require(source >= 0 && source < std::ssize(module.sources), "source {} does not exist", source);
  }
  if (const auto* state = std::get_if<StateAttrs>(&node.attributes)) {
    const auto variable = std::ranges::find(module.state, state->name, &StateVariable::name);
    require(variable != module.state.end(), "the state {} is not declared", quote(state->name));
    require(variable->initial.type() == state->type, "the state {} is declared as {}", quote(state->name),
            to_string(variable->initial.type()));
  }
}

void verify_graph(const Module& module, const Graph& graph, Symbols known) {
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    const Node& node = graph.nodes()[i];
    in_context([&] { return fmt::format("node {} ({})", i, name_of(node.op)); },
               [&] {
                 verify_node(module, graph, node);
                 verify_symbols(module, graph, node, known);
               });
  }
  for (const Value output : graph.outputs()) {
    require(output.id < graph.value_count(), "the result %{} is not defined", output.id);
  }
}

void verify_function(const Module& module, const Function& function) {
  require(function.inputs.size() == function.body.inputs().size(), "it names {} but takes {}",
          counted(function.inputs.size(), "input"), function.body.inputs().size());
  require(function.outputs.size() == function.body.outputs().size(), "it names {} but returns {}",
          counted(function.outputs.size(), "output"), function.body.outputs().size());
  require_distinct_names(function.inputs, "inputs");
  require_distinct_names(function.outputs, "outputs");
  Symbols known;
  Symbols used;
  for (const Type& type : function.body.types(function.body.inputs())) {
    collect_symbols(type.shape, used);
    for (const Dim& dim : type.shape) {
      if (const std::optional<std::string> symbol = dim.as_symbol()) known.insert(*symbol);
    }
  }
  require_known(used, known);
  verify_graph(module, function.body, known);
}

}  // namespace

void verify(const Module& module) {
  require(!module.functions.empty(), "the module has no function");
  require_distinct_names(module.functions, "functions");
  require_distinct_names(module.state, "state variables");
  require_distinct_names(module.dims, "dimensions");
  for (const auto& [name, low, high] : module.dims)
    require(low >= 0 && low <= high && high <= kLargestSymbol, "the dimension {} cannot be {}..{}", quote(name), low,
            high);
  for (const Function& function : module.functions) {
    in_context([&] { return "function " + quote(function.name); }, [&] { verify_function(module, function); });
  }
}

}  // namespace kiln
