// An ONNX file's messages, as far as they matter to a compiler.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/bytes.h"
#include "support/integers.h"

namespace kiln::onnx {

class DataFiles;
struct GraphProto;

using Names = std::vector<std::string>;

/// A dense or sparse tensor whose elements have not been looked at. See `load_tensor`.
struct TensorProto {
  std::string name;
  int64_t element_type = 0;
  Ints dims{};
  Bytes message{};
  /// If there are any, the tensor is sparse, and `message` holds the elements at these positions.
  std::shared_ptr<const TensorProto> indices{};
  std::shared_ptr<DataFiles> files{};
};

/// An axis is open if its extent is negative, and may then have a name.
struct DeclaredAxis {
  int64_t extent = -1;
  std::string name{};
};

/// What a file says of a value. For a sequence or an optional, the element type and shape are those of its tensors.
struct TypeProto {
  bool is_optional = false;
  bool is_sequence = false;
  int64_t element_type = 0;  ///< 0 if it is not stated, and for maps and the like.
  std::optional<std::vector<DeclaredAxis>> shape{};
};

struct ValueInfoProto {
  std::string name;
  TypeProto type{};
};

/// Within a function: the attribute that the call gives under this name.
struct AttributeReference {
  std::string name;
};

/// The first alternative stands for the kinds that no operator takes.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, Ints, std::vector<double>, Names,
                               TensorProto, TypeProto, std::shared_ptr<GraphProto>, AttributeReference>;
using AttributeMap = std::map<std::string, Attribute, std::less<>>;

struct NodeProto {
  int64_t index = 0;  ///< Its position in its graph or function.
  std::string name{};
  std::string op{};
  std::string domain{};  ///< Empty for ONNX's own operators.
  std::string overload{};
  int64_t opset = 0;  ///< The version of its domain that applies to it; 0 if none is imported.
  /// An optional input or output that is left out has an empty name.
  Names inputs{};
  Names outputs{};
  AttributeMap attributes{};
};

struct GraphProto {
  std::vector<NodeProto> nodes{};
  std::vector<TensorProto> initializers{};
  std::vector<ValueInfoProto> inputs{};
  std::vector<ValueInfoProto> outputs{};
  std::vector<ValueInfoProto> value_info{};
};

struct FunctionProto {
  std::string name{};
  std::string domain{};
  std::string overload{};
  GraphProto body{};
  /// The attributes that a call may give: those without a default, and those with one.
  Names attributes{};
  AttributeMap defaults{};
};

struct ModelProto {
  GraphProto graph{};
  std::vector<FunctionProto> functions{};
};

}  // namespace kiln::onnx
