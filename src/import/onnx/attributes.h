#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace kiln::onnx {

struct GraphProto;
struct NodeProto;

/// A node's attributes, with a record of those that have been looked at. A getter throws if the attribute is of
/// another kind, or if it is absent and there is no fallback.
class NodeAttributes {
 public:
  explicit NodeAttributes(const NodeProto& node) : node_(node) {}

  bool has(std::string_view name) const;
  /// An integer that must be 0 or 1.
  bool flag(std::string_view name, std::optional<bool> fallback = {});
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  Ints integers(std::string_view name, std::optional<Ints> fallback = {});
  std::vector<double> reals(std::string_view name, std::optional<std::vector<double>> fallback = {});
  std::vector<std::string> texts(std::string_view name, std::optional<std::vector<std::string>> fallback = {});
  /// A sparse tensor comes back dense.
  Tensor tensor(std::string_view name);
  const GraphProto& graph(std::string_view name);
  /// An integer that names an element type.
  DType type(std::string_view name, std::optional<DType> fallback = {});
  /// The position of a text attribute among `choices`, of which the first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);

  /// For attributes that change no answer.
  void ignore(std::initializer_list<std::string_view> names);
  /// Throws Unsupported if an attribute was neither read nor ignored.
  void check_all_read() const;

 private:
  const NodeProto& node_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace kiln::onnx
