#include "import/tensorflow/variables.h"

#include <algorithm>

#include "import/tensorflow/translator.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

std::string text_attribute(const NodeDef& node, std::string_view name) {
  const auto* text = find_attribute<std::string>(node, name);
  return text != nullptr ? *text : "";
}

/// Nodes that have the same shared name are one variable. This gives the one that stands for them all.
const NodeDef* owner_of(const Model& model, const NodeDef* node) {
  const std::string shared = text_attribute(*node, "shared_name");
  if (shared.empty() || model.variables.contains(node->name)) return node;
  const NodeDef* owner = nullptr;
  for (const NodeDef& other : model.graph.nodes) {
    if (!is_variable(other) || text_attribute(other, "shared_name") != shared ||
        text_attribute(other, "container") != text_attribute(*node, "container"))
      continue;
    if (owner == nullptr || model.variables.contains(other.name)) owner = &other;
  }
  return owner != nullptr ? owner : node;
}

const NodeDef* assigned_variable(const Body& body, const Step& step) {
  if ((!step.is("Assign") && !step.is("AssignVariableOp")) || step.inputs.size() != 2) return nullptr;
  const NodeDef* node = body.steps[body.origin(step.inputs[0]).step].node;
  return is_variable(*node) ? node : nullptr;
}

/// The tensor that the graph assigns to a variable when it is loaded or initialised.
std::optional<Edge> find_initial_value(const Model& model, const Body& whole, const NodeDef& variable) {
  std::vector<size_t> pending;
  for (size_t step = 0; step < model.graph.nodes.size(); ++step) {
    if (std::ranges::count(model.initializers, whole.steps[step].name) > 0) pending.push_back(step);
  }
  for (std::set<size_t> seen; !pending.empty();) {
    const Step& step = whole.steps[pending.back()];
    pending.pop_back();
    if (assigned_variable(whole, step) == &variable) return step.inputs[1];
    std::ranges::copy_if(step.predecessors(), back_inserter(pending), [&](size_t s) { return seen.insert(s).second; });
  }
  for (const Step& step : whole.steps) {
    if (assigned_variable(whole, step) == &variable && is_initializer(whole, step)) return step.inputs[1];
  }
  return std::nullopt;
}

}  // namespace

size_t Variables::find(const Step& declaration) {
  const NodeDef& owner = *owner_of(translator_.model(), declaration.node);
  if (!numbers_.contains(&owner)) {
    variables_.push_back(load(declaration, owner));
    numbers_[&owner] = variables_.size() - 1;
  }
  return numbers_[&owner];
}

Variables::Variable Variables::load(const Step& declaration, const NodeDef& owner) const {
  const Model& model = translator_.model();
  const DataType type = NodeAttributes(owner).type("dtype");
  if (!storage_of(type)) unsupported("a compiled model cannot hold {} values", name_of(type));
  Variable variable{printable(&owner == declaration.node ? declaration.name : owner.name), {}, is_complex(type)};
  if (const auto saved = model.variables.find(owner.name); saved != model.variables.end() && declaration.call == 0) {
    require(saved->second.type == type, "it holds {}, but its saved value is {}", name_of(type),
            name_of(saved->second.type));
    variable.initial = saved->second.to_tensor();
    return variable;
  }
  const std::optional<Edge> initial = find_initial_value(model, translator_.whole(), owner);
  const std::optional<Tensor> value = initial ? translator_.evaluate(*initial) : std::nullopt;
  if (!value) {
    unsupported(
        "the variable has no saved value, and no constant initialiser; compile a SavedModel, or freeze the graph");
  }
  variable.initial = *value;
  return variable;
}

Item Variables::read(Builder& b, Handle handle) const {
  const Variable& variable = variables_[handle.variable];
  if (!variable.causes.empty()) return Missing{variable.causes};
  return Operand{variable.is_state ? b.emit(Op::read_state, {}, StateAttrs{variable.name, variable.initial.type()})
                                   : b.constant(variable.initial),
                 variable.is_complex};
}

void Variables::write(Builder& b, Handle handle, Value value) {
  Variable& variable = variables_[handle.variable];
  const Type type = variable.initial.type();
  const auto may_be = [](Dim given, Dim own) { return !given.is_constant() || given == own; };
  if (!std::ranges::equal(b.shape(value), type.shape, may_be)) {
    unsupported("it changes the shape of the variable {} from {} to {}, but state keeps one shape; pass it in and out",
                quote(variable.name), to_string(type.shape), to_string(b.shape(value)));
  }
  if (!std::exchange(variable.is_state, true)) changed_ = true;
  b.emit_all(Op::write_state, {value}, StateAttrs{variable.name, type});
}

void Variables::spoil(Handle handle, const Causes& causes) {
  Causes& known = variables_[handle.variable].causes;
  Causes all = known;
  all.add(causes);
  if (all == known) return;
  known = all;
  changed_ = true;
}

std::vector<StateVariable> Variables::state() const {
  std::vector<StateVariable> state;
  for (const Variable& variable : variables_) {
    if (variable.is_state) state.push_back({variable.name, variable.initial});
  }
  return state;
}

bool is_variable(const NodeDef& node) { return is_one_of(node.op, {"VarHandleOp", "Variable", "VariableV2"}); }

bool is_initializer(const Body& body, const Step& step) {
  const NodeDef* variable = assigned_variable(body, step);
  return variable != nullptr && step.node->name.starts_with(variable->name + "/Assign");
}

}  // namespace kiln::tensorflow
