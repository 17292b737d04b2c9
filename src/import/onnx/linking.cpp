#include "import/onnx/linking.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "ir/module.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

using Producers = std::unordered_map<std::string_view, size_t>;
/// For each node that is needed, the positions of those that it reads.
using Dependencies = std::map<size_t, std::set<size_t>>;

std::string describe(const NodeProto& node) { return describe(Source{node.index, node.op, node.name}); }

Producers find_producers(const GraphProto& graph) {
  Producers producers;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    for (const std::string& name : graph.nodes[position].outputs) {
      if (name.empty() || producers.emplace(name, position).second) continue;
      fail("{}: {} is defined twice; export the model again", describe(graph.nodes[position]), quote(name));
    }
  }
  return producers;
}

std::vector<const NodeProto*> sorted(const GraphProto& graph, Dependencies waiting) {
  std::map<size_t, std::vector<size_t>> readers;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (const auto& [position, sources] : waiting) {
    for (const size_t source : sources) readers[source].push_back(position);
    if (sources.empty()) ready.push(position);
  }
  std::vector<const NodeProto*> order;
  while (!ready.empty()) {
    const size_t position = ready.top();
    ready.pop();
    waiting.erase(position);
    order.push_back(&graph.nodes[position]);
    for (const size_t reader : readers[position]) {
      waiting[reader].erase(position);
      if (waiting[reader].empty()) ready.push(reader);
    }
  }
  if (!waiting.empty())
    fail("{}: it depends on a cycle of nodes; export the model again", describe(graph.nodes[waiting.begin()->first]));
  return order;
}

}  // namespace

Schedule schedule(const GraphProto& graph, const Names& outputs, const Names& given) {
  Producers producers = find_producers(graph);
  std::unordered_set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  for (const std::string& name : given) {
    producers.erase(name);
    initialized.erase(name);
  }

  Schedule result;
  Dependencies needed;
  std::vector<size_t> pending;
  const auto demand = [&](const Names& names, std::set<size_t>& sources) {
    for (const std::string& name : names) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        sources.insert(producer->second);
        if (needed.try_emplace(producer->second).second) pending.push_back(producer->second);
      } else if (!name.empty() && !initialized.contains(name)) {
        result.free_names.insert(name);
      }
    }
  };
  std::set<size_t> last;
  demand(outputs, last);
  while (!pending.empty()) {
    const size_t position = pending.back();
    pending.pop_back();
    demand(graph.nodes[position].inputs, needed[position]);
    demand(captures_of(graph.nodes[position]), needed[position]);
  }
  result.nodes = sorted(graph, std::move(needed));
  return result;
}

std::map<std::string, const NodeProto*> last_readers(const std::vector<const NodeProto*>& nodes, const Names& outputs) {
  std::map<std::string, const NodeProto*> readers;
  for (const NodeProto* node : nodes) {
    for (const std::string& name : node->inputs) readers[name] = node;
    for (const std::string& name : captures_of(*node)) readers[name] = node;
  }
  for (const std::string& name : outputs) readers.erase(name);
  return readers;
}

Names names_of(const std::vector<ValueInfoProto>& infos) {
  Names names(infos.size());
  std::ranges::transform(infos, names.begin(), &ValueInfoProto::name);
  return names;
}

std::vector<const GraphProto*> subgraphs_of(const NodeProto& node) {
  std::vector<const GraphProto*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<GraphProto>>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

Names captures_of(const NodeProto& node) {
  std::set<std::string> captures;
  for (const GraphProto* graph : subgraphs_of(node)) {
    const Names inputs = names_of(graph->inputs);
    std::set<std::string> names = schedule(*graph, names_of(graph->outputs), inputs).free_names;
    for (const std::string& input : inputs) names.erase(input);
    captures.merge(names);
  }
  return {captures.begin(), captures.end()};
}

DeclaredTypes::DeclaredTypes(const GraphProto& graph) {
  for (const auto* infos : {&graph.inputs, &graph.value_info, &graph.outputs}) {
    for (const ValueInfoProto& info : *infos) types_.emplace(info.name, &info.type);
  }
}

const TypeProto* DeclaredTypes::find(std::string_view name) const {
  const auto found = types_.find(name);
  return found != types_.end() ? found->second : nullptr;
}

}  // namespace kiln::onnx
