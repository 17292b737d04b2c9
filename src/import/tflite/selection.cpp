#include "import/tflite/selection.h"

#include <algorithm>
#include <queue>
#include <set>

#include "support/text.h"

namespace kiln::tflite {
namespace {

const Signature* choose_signature(const Model& model, const std::string& key) {
  if (key.empty()) {
    const auto found = std::ranges::find(model.signatures, 0, &Signature::subgraph);
    return found != model.signatures.end() ? &*found : nullptr;
  }
  std::vector<std::string> keys;
  for (const Signature& signature : model.signatures) {
    if (signature.key == key) return &signature;
    keys.push_back(signature.key);
  }
  fail("there is no signature {}; {}", quote(key), suggest(key, keys));
}

/// Finds tensors by name or by signature key, and gives them ports with distinct names.
class PortNamer {
 public:
  PortNamer(const Subgraph& subgraph, std::map<std::string, int> keys) : subgraph_(subgraph), keys_(std::move(keys)) {}

  std::vector<SelectedTensor> select(const std::vector<std::string>& names, std::vector<int> indices) {
    if (!names.empty()) indices.clear();
    for (const std::string& name : names) indices.push_back(find(name));
    std::vector<SelectedTensor> selected;
    for (const int index : indices) selected.push_back({index, port_for(index), subgraph_.tensors[index].extents});
    return selected;
  }

 private:
  int find(const std::string& name) const {
    std::vector<std::string> names;
    for (const TensorInfo& tensor : subgraph_.tensors) {
      if (tensor.name == name) return static_cast<int>(names.size());
      names.push_back(tensor.name);
    }
    if (const auto keyed = keys_.find(name); keyed != keys_.end()) return keyed->second;
    fail("there is no tensor {}; {}", quote(name), suggest(name, names));
  }

  Port port_for(int index) {
    const TensorInfo& tensor = subgraph_.tensors[index];
    // Names travel through C strings and JSON, so they must be well-formed text.
    Port port{tensor.name.empty() ? fmt::format("tensor_{}", index) : printable(tensor.name)};
    const std::string stem = port.name;
    for (int copy = 2; !taken_.insert(port.name).second; ++copy) port.name = fmt::format("{}_{}", stem, copy);
    for (const auto& [key, keyed] : keys_) {
      if (keyed == index && key != port.name) port.alias = printable(key);
    }
    if (tensor.is_quantized() && tensor.quantization.scales.size() == 1) {
      port.scale = tensor.quantization.scales[0];
      port.zero_point = tensor.quantization.zero_points.empty() ? 0 : tensor.quantization.zero_points[0];
    }
    return port;
  }

  const Subgraph& subgraph_;
  std::map<std::string, int> keys_;
  std::set<std::string> taken_;
};

void apply_shapes(const std::map<std::string, Shape>& shapes, std::vector<SelectedTensor>& inputs) {
  std::vector<std::string> names;
  for (const SelectedTensor& input : inputs) names.push_back(input.port.name);
  for (const auto& [name, given] : shapes) {
    const Ints extents = to_extents(given);
    const auto input = std::ranges::find_if(inputs, [&](const SelectedTensor& candidate) {
      return candidate.port.name == name || (name.empty() ? inputs.size() == 1 : candidate.port.alias == name);
    });
    require(input != inputs.end(), "a shape is given for {}, which is not an input; {}", quote(name),
            suggest(name, names));
    require(extents.size() == input->extents.size(),
            "the shape {} for input {} must have as many axes as the model's, {}", to_string(extents),
            quote(input->port.name), to_string(input->extents));
    input->extents = extents;
  }
}

/// By tensor: the operator that writes it, or kAbsent. An input has none, which is what cuts the graph there.
std::vector<int> find_producers(const Selection& selection) {
  const Subgraph& subgraph = selection.subgraph;
  std::vector<int> producers(subgraph.tensors.size(), kAbsent);
  for (int op = 0; op < std::ssize(subgraph.operators); ++op) {
    for (const int tensor : subgraph.operators[op].outputs) {
      if (producers[tensor] != kAbsent) {
        fail("{}: it writes tensor {}, which node {} writes too; the model is damaged, so export it again",
             describe(source_of(subgraph, op)), quote(subgraph.tensors[tensor].name), producers[tensor]);
      }
      producers[tensor] = op;
    }
  }
  for (const SelectedTensor& input : selection.inputs) producers[input.index] = kAbsent;
  return producers;
}

/// By variable: the operators that take it, any of which may change it.
std::map<int, std::set<int>> find_variable_users(const Subgraph& subgraph) {
  std::map<int, std::set<int>> users;
  for (int op = 0; op < std::ssize(subgraph.operators); ++op) {
    for (const int tensor : subgraph.operators[op].inputs) {
      if (tensor != kAbsent && subgraph.tensors[tensor].is_variable) users[tensor].insert(op);
    }
  }
  return users;
}

/// For each operator that is needed: the operators that it waits for.
std::map<int, std::set<int>> find_dependencies(const Selection& selection, bool whole_graph) {
  const std::vector<OperatorInfo>& operators = selection.subgraph.operators;
  const std::vector<int> producers = find_producers(selection);
  const std::map<int, std::set<int>> variable_users = find_variable_users(selection.subgraph);
  std::vector<int> pending;
  const auto need = [&](int tensor) {
    pending.push_back(producers[tensor]);
    // Even the last user of a variable bears on the first, by way of the next call.
    if (variable_users.contains(tensor)) pending.push_back(*variable_users.at(tensor).rbegin());
  };
  for (const SelectedTensor& output : selection.outputs) need(output.index);
  // An operator without results is there for its effect.
  for (int op = 0; whole_graph && op < std::ssize(operators); ++op) {
    if (operators[op].outputs.empty()) pending.push_back(op);
  }

  std::map<int, std::set<int>> dependencies;
  while (!pending.empty()) {
    const int op = pending.back();
    pending.pop_back();
    if (op == kAbsent || !dependencies.try_emplace(op).second) continue;
    for (const int tensor : operators[op].inputs) {
      if (tensor == kAbsent) continue;
      need(tensor);
      if (producers[tensor] != kAbsent) dependencies[op].insert(producers[tensor]);
      const auto users = variable_users.find(tensor);
      if (users == variable_users.end() || op == *users->second.begin()) continue;
      const int previous = *std::prev(users->second.find(op));
      dependencies[op].insert(previous);
      pending.push_back(previous);
    }
  }
  return dependencies;
}

/// Keeps the file's order wherever that is a valid one.
std::vector<int> sort_operators(const Subgraph& subgraph, std::map<int, std::set<int>> waiting) {
  std::map<int, std::vector<int>> users;
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (const auto& [op, awaited] : waiting) {
    for (const int producer : awaited) users[producer].push_back(op);
    if (awaited.empty()) ready.push(op);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const int op = order.emplace_back(ready.top());
    ready.pop();
    waiting.erase(op);
    for (const int user : users[op]) {
      waiting[user].erase(op);
      if (waiting[user].empty()) ready.push(user);
    }
  }
  if (waiting.empty()) return order;

  int on_cycle = waiting.begin()->first;
  for (size_t step = 0; step < waiting.size(); ++step) on_cycle = *waiting[on_cycle].begin();
  fail("{}: it depends on its own result, so the graph has a cycle; the model is damaged, so export it again",
       describe(source_of(subgraph, on_cycle)));
}

}  // namespace

Source source_of(const Subgraph& subgraph, int operator_index) {
  const OperatorInfo& op = subgraph.operators[operator_index];
  return {operator_index, printable(op.name),
          op.outputs.empty() ? "" : printable(subgraph.tensors[op.outputs[0]].name)};
}

std::vector<int> order_operators(const Subgraph& subgraph) {
  Selection whole{subgraph, ""};
  for (const int tensor : subgraph.inputs) whole.inputs.push_back({tensor, {}, {}});
  for (const int tensor : subgraph.outputs) whole.outputs.push_back({tensor, {}, {}});
  return sort_operators(subgraph, find_dependencies(whole, true));
}

Selection select(const Model& model, const ImportOptions& options) {
  const Signature* found = choose_signature(model, options.signature);
  const Signature signature = found != nullptr ? *found : Signature{"main", 0, {}, {}};
  const Subgraph& subgraph = model.subgraphs[signature.subgraph];

  Selection selection{subgraph, printable(signature.key)};
  selection.inputs = PortNamer(subgraph, signature.inputs).select(options.inputs, subgraph.inputs);
  selection.outputs = PortNamer(subgraph, signature.outputs).select(options.outputs, subgraph.outputs);
  require(!selection.outputs.empty(), "the model has no outputs; name some with --outputs");
  apply_shapes(options.shapes, selection.inputs);
  const bool whole_graph = options.inputs.empty() && options.outputs.empty();
  selection.operators = sort_operators(subgraph, find_dependencies(selection, whole_graph));
  return selection;
}

}  // namespace kiln::tflite
