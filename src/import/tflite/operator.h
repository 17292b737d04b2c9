#pragma once

#include <functional>

#include "import/tflite/variables.h"

namespace kiln::tflite {

class Lowerer;

/// What a subgraph is lowered as.
enum class Role : uint8_t {
  entry,      ///< Its tensors lend the values their names.
  callee,     ///< A branch, a part of a loop, or an initialiser.
  composite,  ///< Its operators count as the one that it stands for, and it has no variables.
};

/// The IR values of a subgraph's tensors.
class TensorValues {
 public:
  TensorValues(const Subgraph& subgraph, Role role, Builder& builder, Variables& variables)
      : subgraph_(subgraph), role_(role), builder_(builder), variables_(variables), values_(subgraph.tensors.size()) {}

  const Subgraph& subgraph() const { return subgraph_; }
  Role role() const { return role_; }
  Builder& builder() { return builder_; }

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
  Role role_;
  Builder& builder_;
  Variables& variables_;
  std::vector<std::optional<Value>> values_;
  std::map<int, StateAttrs> states_;
};

/// One TFLite operator while it is lowered: a builder that also knows the operator's tensors and options.
class Operator : public Builder {
 public:
  Operator(const OperatorInfo& info, TensorValues& tensors, Lowerer& owner)
      : Builder(tensors.builder()), options(info.options), lowerer(owner), info_(info), tensors_(tensors) {}

  Options options;
  Lowerer& lowerer;

  const OperatorInfo& info() const { return info_; }
  TensorValues& tensors() { return tensors_; }
  size_t input_count() const { return info_.inputs.size(); }
  size_t output_count() const { return info_.outputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && info_.inputs[index] != kAbsent; }

  const TensorInfo& input_info(size_t index) const;
  const TensorInfo& output_info(size_t index = 0) const;
  /// A tensor that only carries the quantisation of a value inside the operator.
  const TensorInfo& intermediate_info(size_t index) const;
  Value input(size_t index = 0);
  /// There must be at least `least`.
  Values inputs(size_t least = 1);
  /// An input whose shape must be static, such as a filter. An extent that only the run knows is taken to be the stored
  /// one, unless the model leaves it open, and the run checks it.
  Value fixed_input(size_t index);
  /// Input 0, which must be [batch, height, width, channels].
  Value image(size_t index = 0);

  /// An input that must be known at compile time, such as an axis. `role` names it in errors.
  Tensor constant_input(size_t index, std::string_view role);
  Ints integers(size_t index, std::string_view role);
  int64_t integer(size_t index, std::string_view role);
  Value integer_input(size_t index, std::string_view role);
  /// An input that gives sizes, which may be known only at run time. The run fails if one of those is negative.
  Shape sizes(size_t index, std::string_view role);
  Dim size(size_t index, std::string_view role);
  /// The same for positions, which may be negative.
  Shape offsets(size_t index, std::string_view role);

  /// The vector of int64 in option `slot`: a number of elements, no less than `least`, for each axis of input 0.
  Ints counts_by_axis(int slot, std::string_view role, int64_t least);
  /// The real range that the fused activation in option `slot` clamps to.
  ClampAttrs activation_bounds(int slot);

  void set_output(Value value, size_t index = 0);
  /// The results of a subgraph, which `origin` names in errors.
  void set_outputs(const Values& values, std::string_view origin);
  /// Stores as many elements as it has into the variable that is input `index`.
  void update_input(size_t index, Value value);

 private:
  const OperatorInfo& info_;
  TensorValues& tensors_;
};

}  // namespace kiln::tflite
