#pragma once

#include <set>

#include "import/tensorflow/graph_def.h"
#include "ir/builder.h"

namespace kiln::tensorflow {

/// A TensorFlow tensor in the IR.
struct Operand {
  Value value;
  /// If so, the value is a float with a further last axis of 2, for the real and the imaginary part.
  bool is_complex = false;
};

using Operands = std::vector<Operand>;

/// A node's attributes, with a record of those that have been looked at. A getter throws if the attribute is of
/// another kind, or if it is absent and there is no fallback.
class NodeAttributes {
 public:
  explicit NodeAttributes(const NodeDef& node) : node_(node) {}

  bool has(std::string_view name) const;
  bool flag(std::string_view name, std::optional<bool> fallback = {});
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  DataType type(std::string_view name, std::optional<DataType> fallback = {});
  PartialShape shape(std::string_view name, std::optional<PartialShape> fallback = {});
  TensorValue tensor(std::string_view name);
  std::string function(std::string_view name);
  Ints integers(std::string_view name, std::optional<Ints> fallback = {});
  /// Empty if the attribute is absent.
  AttributeList list(std::string_view name);
  /// The position of a text attribute among `choices`, of which the first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);

  /// For attributes that change no answer.
  void ignore(std::initializer_list<std::string_view> names);
  /// Throws Unsupported if an attribute was neither read nor ignored. Exempt are those that start with `_`, and those
  /// that only repeat the operands' types or number: `N`, `Index`, and types whose names start with `T`.
  void check_all_read() const;

 private:
  template <class T>
  T get(std::string_view name, std::optional<T> fallback, std::string_view kind);

  const NodeDef& node_;
  std::set<std::string, std::less<>> read_;
};

/// One node while it is lowered: a builder that also knows the node's operands and attributes.
class Operation : public Builder {
 public:
  Operation(const Builder& builder, const NodeDef& node, Operands operands)
      : Builder(builder), attributes(node), node_(node), operands_(std::move(operands)) {}

  NodeAttributes attributes;

  const std::string& name() const { return node_.op; }
  size_t input_count() const { return operands_.size(); }
  Value input(size_t index = 0) const { return operand(index).value; }
  /// `count` inputs, from `first` on.
  Values inputs(size_t first, size_t count) const;
  Values inputs() const { return inputs(0, input_count()); }
  bool is_complex(size_t index = 0) const { return operand(index).is_complex; }
  /// The rank that TensorFlow sees, which leaves out the last axis of a complex value.
  int64_t input_rank(size_t index = 0) const { return rank(input(index)) - (is_complex(index) ? 1 : 0); }
  Shape input_shape(size_t index = 0) const;
  /// An input that must have this rank. `role` names it in errors.
  Value ranked(size_t index, int64_t wanted, std::string_view role) const;
  /// An input that must have one element, as a scalar.
  Value single(size_t index, std::string_view role);

  /// An input that must be known at compile time, such as an axis or a permutation.
  Tensor constant_input(size_t index, std::string_view role);
  Ints integers(size_t index, std::string_view role);
  int64_t integer(size_t index, std::string_view role);
  /// A constant axis of a tensor of that rank. A negative one counts from the end.
  int64_t axis(size_t index, int64_t of_rank);
  /// An input of sizes, constant or not. None may be negative.
  Shape sizes(size_t index, std::string_view role);
  Dim size(size_t index, std::string_view role);
  /// An input of shape [axes, 2], as the amounts before and after each axis.
  std::pair<Shape, Shape> margins(size_t index, int64_t axes, std::string_view role);
  /// The IR's type for a type attribute, which must be neither complex nor without a fixed size.
  DType real_type(std::string_view attribute, std::optional<DataType> fallback = {});

  /// Appends a result.
  void give(Value value, bool is_complex = false) { results_.push_back({value, is_complex}); }
  const Operands& results() const { return results_; }

 private:
  const Operand& operand(size_t index) const;

  const NodeDef& node_;
  Operands operands_;
  Operands results_;
};

}  // namespace kiln::tensorflow
