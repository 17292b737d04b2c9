// The reference: slow, obvious, and sharing no code with the generators or the runtime.
// Float operators compute in double and round once.
#pragma once

#include <functional>
#include <map>

#include "ir/module.h"

namespace kiln {

using Tensors = std::vector<Tensor>;

class Interpreter {
 public:
  /// Sees each value that carries the name of a source tensor.
  using Observer = std::function<void(const std::string& name, const Tensor& value)>;

  /// The module must outlive the interpreter.
  explicit Interpreter(const Module& module) : module_(module) { reset(); }

  /// Runs one entry function. Symbolic dimensions take their values from the inputs.
  Tensors run(const Function& function, const Tensors& inputs, const Observer& observer = {});
  void reset();

 private:
  const Module& module_;
  std::map<std::string, Tensor> state_;
};

/// The results of one node that has static shapes and uses no state.
Tensors evaluate_node(const Node& node, const Tensors& operands);

}  // namespace kiln
