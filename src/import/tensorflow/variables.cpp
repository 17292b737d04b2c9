#include "import/tensorflow/variables.h"

#include <algorithm>

#include "import/tensorflow/translator.h"
#include "support/text.h"

namespace kiln::tensorflow {

size_t Variables::find(const Step& declaration) {
  if (!index_) index_ = std::make_shared<VariableIndex>(translator_.model(), translator_.whole());
  const NodeDef& owner = index_->owner_of(*declaration.node);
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
  const std::optional<Edge> initial = index_->initial_value_of(owner);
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

}  // namespace kiln::tensorflow
