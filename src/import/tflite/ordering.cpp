#include "import/tflite/ordering.h"

#include <algorithm>
#include <queue>
#include <set>

#include "import/tflite/resource_uses.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

/// By tensor: the operator that writes it, or kAbsent. An input has none, which is what cuts the graph there.
std::vector<int> find_producers(const Subgraph& subgraph, const Cut& cut) {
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
  for (const int input : cut.inputs) producers[input] = kAbsent;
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
std::map<int, std::set<int>> find_dependencies(const Model& model, const Subgraph& subgraph, const Cut& cut) {
  const std::vector<OperatorInfo>& operators = subgraph.operators;
  const std::vector<int> producers = find_producers(subgraph, cut);
  const std::map<int, std::set<int>> variable_users = find_variable_users(subgraph);
  const std::vector<ResourceNames> resources = find_resource_uses(model, subgraph);
  std::map<std::string, std::vector<int>> resource_users;
  for (int op = 0; op < std::ssize(operators); ++op) {
    for (const std::string& name : resources[op]) resource_users[name].push_back(op);
  }
  std::vector<int> pending;
  const auto need = [&](int tensor) {
    pending.push_back(producers[tensor]);
    // Even the last user of a variable bears on the first, by way of the next call.
    if (variable_users.contains(tensor)) pending.push_back(*variable_users.at(tensor).rbegin());
  };
  for (const int output : cut.outputs) need(output);
  // An operator without results is there for its effect, and one that uses a resource variable may be.
  for (int op = 0; cut.is_whole && op < std::ssize(operators); ++op) {
    if (operators[op].outputs.empty() || !resources[op].empty()) pending.push_back(op);
  }

  std::map<int, std::set<int>> dependencies;
  while (!pending.empty()) {
    const int op = pending.back();
    pending.pop_back();
    if (op == kAbsent || !dependencies.try_emplace(op).second) continue;
    // A resource variable needs all its users, but not the other variables that are initialised along with it.
    for (const std::string& name : resources[op]) {
      if (operators[op].name != "CALL_ONCE")
        std::ranges::copy(std::exchange(resource_users[name], {}), std::back_inserter(pending));
    }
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

std::vector<int> order_operators(const Model& model, const Subgraph& subgraph, const Cut& cut) {
  return sort_operators(subgraph, find_dependencies(model, subgraph, cut));
}

}  // namespace kiln::tflite
