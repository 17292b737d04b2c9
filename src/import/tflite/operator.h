#pragma once

#include <functional>

#include "import/tflite/model.h"
#include "ir/builder.h"
#include "ir/module.h"

namespace kiln::tflite {

/// The IR values of a subgraph's tensors.
class TensorValues {
 public:
  /// Variables are declared in `state`. It is null for an inlined subgraph, whose tensors are neither kept nor named.
  TensorValues(const Subgraph& subgraph, Builder& builder, std::vector<StateVariable>* state)
      : subgraph_(subgraph), builder_(builder), state_(state), values_(subgraph.tensors.size()) {}

  const TensorInfo& info(int tensor) const { return subgraph_.tensors[tensor]; }
  bool is_defined(int tensor) const { return values_[tensor].has_value(); }

  /// Makes a constant, or reads a variable, on its first use.
  Value get(int tensor);
  /// Keeps an earlier definition: that is an input which the user has cut the graph at.
  void define(int tensor, Value value);
  /// Gives a variable that has been read the value that later operators, and the next call, will see.
  void update(int tensor, Value value);

 private:
  Value read_variable(int tensor);

  const Subgraph& subgraph_;
  Builder& builder_;
  std::vector<StateVariable>* state_;
  std::vector<std::optional<Value>> values_;
  std::map<int, StateAttrs> variables_;
};

/// Lowers the model's subgraph of that number in place, on the arguments, and gives its results.
using Inliner = std::function<Values(int64_t subgraph, const Values& arguments)>;

/// One TFLite operator while it is lowered: a builder that also knows the operator's tensors and options.
class Operator : public Builder {
 public:
  Operator(const Builder& builder, const OperatorInfo& info, TensorValues& tensors, Inliner inliner)
      : Builder(builder), options(info.options), inline_subgraph(std::move(inliner)), info_(info), tensors_(tensors) {}

  Options options;
  Inliner inline_subgraph;

  const OperatorInfo& info() const { return info_; }
  size_t input_count() const { return info_.inputs.size(); }
  size_t output_count() const { return info_.outputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && info_.inputs[index] != kAbsent; }

  const TensorInfo& input_info(size_t index) const;
  const TensorInfo& output_info(size_t index = 0) const;
  /// A tensor that only carries the quantisation of a value inside the operator.
  const TensorInfo& intermediate_info(size_t index) const;
  Value input(size_t index = 0);
  Values inputs();
  /// Input 0, which must be [batch, height, width, channels].
  Value image(size_t index = 0);

  /// An input that shapes the result, and so must be known at compile time. `role` names it in errors.
  Tensor constant_input(size_t index, std::string_view role);
  Ints integers(size_t index, std::string_view role);
  int64_t integer(size_t index, std::string_view role);
  Value integer_input(size_t index, std::string_view role);
  /// An input that gives sizes, which may be known only at run time. The run fails if one of those is negative.
  Shape sizes(size_t index, std::string_view role);
  Dim size(size_t index, std::string_view role);
  /// The same for positions, which may be negative.
  Shape offsets(size_t index, std::string_view role);

  /// The real range that the fused activation in option `slot` clamps to.
  ClampAttrs activation_bounds(int slot);

  void set_output(Value value, size_t index = 0);
  /// Stores as many elements as it has into the variable that is input `index`.
  void update_input(size_t index, Value value);

 private:
  const OperatorInfo& info_;
  TensorValues& tensors_;
};

}  // namespace kiln::tflite
