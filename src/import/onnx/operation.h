#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/attributes.h"
#include "ir/builder.h"

namespace kiln::onnx {

/// A node's inputs or outputs. An optional one that is left out is empty.
using Slots = std::vector<std::optional<Value>>;

/// What every node of a graph is lowered under.
struct Setting {
  int64_t opset;     ///< Of the node's domain.
  bool static_only;  ///< See `ImportOptions`.
};

/// One node while it is lowered: a builder that also knows the node's operands and attributes. Values have ONNX's own
/// layout; the pass `sink_transposes` later removes the transposes between channels-last operators.
class Operation : public Builder {
 public:
  Operation(const Builder& builder, const NodeProto& node, Setting setting, Slots inputs);

  NodeAttributes attributes;

  const std::string& name() const;
  int64_t opset() const { return setting_.opset; }
  bool static_only() const { return setting_.static_only; }

  /// Counts those that are left out, unless they are the last.
  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index].has_value(); }
  /// Throws if it is left out.
  Value input(size_t index = 0) const;
  std::optional<Value> optional_input(size_t index) const { return has_input(index) ? inputs_[index] : std::nullopt; }
  Values inputs() const;
  /// An input that must have this rank. `role` names it in errors.
  Value ranked(size_t index, int64_t wanted, std::string_view role) const;
  /// An input that must have one element, as a scalar.
  Value single(size_t index, std::string_view role);

  /// An input that must be known at compile time, such as axes. If it is not, the error's remedy is `--const`.
  Tensor constant_input(size_t index, std::string_view role);
  Ints integers(size_t index, std::string_view role);
  int64_t integer(size_t index, std::string_view role);
  /// A constant list that was the attribute `role` until opset `since` made it an input. Empty if it is left out.
  std::optional<Ints> attribute_or_input(std::string_view role, int64_t since, size_t index);
  /// An input of sizes, constant or not. None may be negative.
  Shape sizes(size_t index, std::string_view role);
  Dim size(size_t index, std::string_view role);
  /// The attribute `axis`, for a tensor of that rank. A negative one counts from the end.
  int64_t axis(int64_t of_rank, std::optional<int64_t> fallback = {});

  size_t output_count() const;
  /// Whether the node names this output.
  bool wants(size_t index) const;
  /// Sets the output after the last one given. Outputs that the node does not name are dropped.
  void give(Value value) { results_.emplace_back(value); }
  void give(size_t index, Value value);
  const Slots& results() const { return results_; }

 private:
  const NodeProto& node_;
  Setting setting_;
  Slots inputs_;
  Slots results_;
};

}  // namespace kiln::onnx
