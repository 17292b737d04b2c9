#pragma once

#include "import/tensorflow/item.h"
#include "import/tensorflow/variable_index.h"

namespace kiln::tensorflow {

class Translator;

/// A model's variables. Each is taken for a constant until a write to it is met. It is then state, and the
/// translation has to start again.
class Variables {
 public:
  explicit Variables(Translator& translator) : translator_(translator) {}

  /// Spares the variables of another translation of the same graph from searching it again.
  void share_index_with(Variables& others) const { others.index_ = index_; }

  /// The number of the variable that a VarHandleOp or the like declares.
  size_t find(const Step& declaration);

  /// Why the variable's value cannot be had. Empty if it can.
  const Causes& causes(Handle handle) const { return variables_[handle.variable].causes; }
  /// An Operand, or Missing.
  Item read(Builder& b, Handle handle) const;
  void write(Builder& b, Handle handle, Value value);
  /// Notes a write that cannot be translated. It blocks the model only if the outputs read the variable.
  void spoil(Handle handle, const Causes& causes);

  /// Whether earlier reads may have been wrong, since the last time that this was asked.
  bool take_changed() { return std::exchange(changed_, false); }
  std::vector<StateVariable> state() const;

 private:
  struct Variable {
    std::string name;
    Tensor initial{};
    bool is_complex = false;
    bool is_state = false;
    Causes causes{};
  };

  Variable load(const Step& declaration, const NodeDef& owner) const;

  Translator& translator_;
  std::shared_ptr<const VariableIndex> index_;  // Made on first use.
  std::vector<Variable> variables_;
  std::map<const NodeDef*, size_t> numbers_;
  bool changed_ = false;
};

}  // namespace kiln::tensorflow
