#include "import/tensorflow/variable_index.h"

#include <algorithm>

#include "support/text.h"

namespace kiln::tensorflow {
namespace {

std::string text_attribute(const NodeDef& node, std::string_view name) {
  const auto* text = find_attribute<std::string>(node, name);
  return text != nullptr ? *text : "";
}

std::pair<std::string, std::string> shared_key(const NodeDef& node) {
  return {text_attribute(node, "container"), text_attribute(node, "shared_name")};
}

const NodeDef* assigned_variable(const Body& body, const Step& step) {
  if ((!step.is("Assign") && !step.is("AssignVariableOp")) || step.inputs.size() != 2) return nullptr;
  const NodeDef* node = body.steps[body.origin(step.inputs[0]).step].node;
  return is_variable(*node) ? node : nullptr;
}

}  // namespace

VariableIndex::VariableIndex(const Model& model, const Body& whole) : model_(model) {
  for (const NodeDef& node : model.graph.nodes) {
    if (!is_variable(node) || text_attribute(node, "shared_name").empty()) continue;
    const NodeDef*& owner = owners_[shared_key(node)];
    if (owner == nullptr || model.variables.contains(node.name)) owner = &node;
  }
  find_initial_values(whole);
}

void VariableIndex::find_initial_values(const Body& whole) {
  const auto note_assignment = [&](const Step& step) {
    if (const NodeDef* variable = assigned_variable(whole, step)) initial_values_.try_emplace(variable, step.inputs[1]);
  };
  const std::set<std::string_view> initializers(model_.initializers.begin(), model_.initializers.end());
  std::vector<size_t> pending;
  for (size_t step = 0; step < model_.graph.nodes.size(); ++step) {
    if (initializers.contains(whole.steps[step].name)) pending.push_back(step);
  }
  for (std::set<size_t> seen; !pending.empty();) {
    const Step& step = whole.steps[pending.back()];
    pending.pop_back();
    note_assignment(step);
    std::ranges::copy_if(step.predecessors(), back_inserter(pending), [&](size_t s) { return seen.insert(s).second; });
  }
  for (const Step& step : whole.steps) {
    if (is_initializer(whole, step)) note_assignment(step);
  }
}

const NodeDef& VariableIndex::owner_of(const NodeDef& node) const {
  const auto shared = owners_.find(shared_key(node));
  return shared == owners_.end() || model_.variables.contains(node.name) ? node : *shared->second;
}

std::optional<Edge> VariableIndex::initial_value_of(const NodeDef& owner) const {
  const auto found = initial_values_.find(&owner);
  return found != initial_values_.end() ? std::optional(found->second) : std::nullopt;
}

bool is_variable(const NodeDef& node) { return is_one_of(node.op, {"VarHandleOp", "Variable", "VariableV2"}); }

bool is_initializer(const Body& body, const Step& step) {
  const NodeDef* variable = assigned_variable(body, step);
  return variable != nullptr && step.node->name.starts_with(variable->name + "/Assign");
}

}  // namespace kiln::tensorflow
