#include "import/tflite/resource_uses.h"

namespace kiln::tflite {
namespace {

Ints callees_of(const OperatorInfo& op) {
  if (op.is_custom) return {};
  Options options = op.options;
  if (op.name == "IF" || op.name == "WHILE" || op.name == "STABLEHLO_WHILE")
    return {options.integer(0), options.integer(1)};
  if (op.name == "CALL_ONCE") return {options.integer(0)};
  if (op.name == "STABLEHLO_COMPOSITE") return {options.integer(1)};
  return op.name == "STABLEHLO_CASE" ? options.integers(0) : Ints{};
}

bool makes_handle(const OperatorInfo& op) { return !op.is_custom && op.name == "VAR_HANDLE"; }

/// The variables whose handles the operator makes, itself or in the subgraphs that it reaches.
ResourceNames handles_made_by(const Model& model, const OperatorInfo& first) {
  ResourceNames names;
  std::set<int64_t> visited;
  for (std::vector<const OperatorInfo*> pending = {&first}; !pending.empty();) {
    const OperatorInfo& op = *pending.back();
    pending.pop_back();
    if (makes_handle(op)) {
      Options options = op.options;
      names.insert(resource_name(options));
    }
    for (const int64_t callee : callees_of(op)) {
      if (callee < 0 || callee >= std::ssize(model.subgraphs) || !visited.insert(callee).second) continue;
      for (const OperatorInfo& inner : model.subgraphs[callee].operators) pending.push_back(&inner);
    }
  }
  return names;
}

}  // namespace

std::string resource_name(Options& options) {
  const std::string container(options.vector(0, 1).text());
  const std::string name(options.vector(1, 1).text());
  return container.empty() ? name : container + "//" + name;
}

std::vector<ResourceNames> find_resource_uses(const Model& model, const Subgraph& subgraph) {
  std::vector<ResourceNames> uses(subgraph.operators.size());
  if (!model.has_resources) return uses;
  std::map<int, ResourceNames> by_handle;
  for (const int tensor : subgraph.inputs) {
    if (subgraph.tensors[tensor].is_resource()) by_handle[tensor] = {""};
  }
  for (size_t index = 0; index < uses.size(); ++index) {
    const OperatorInfo& op = subgraph.operators[index];
    ResourceNames names = handles_made_by(model, op);
    for (const int tensor : op.inputs) {
      if (const auto handle = by_handle.find(tensor); handle != by_handle.end())
        names.insert(handle->second.begin(), handle->second.end());
    }
    for (const int tensor : op.outputs) {
      if (subgraph.tensors[tensor].is_resource()) by_handle[tensor] = names;
    }
    if (!makes_handle(op)) uses[index] = std::move(names);
  }
  return uses;
}

}  // namespace kiln::tflite
