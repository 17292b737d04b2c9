// TensorFlow's files as plain data. The readers check form, not meaning: a name may refer to nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace kiln::tensorflow {

/// TensorFlow's element types, by its own numbers. A reference type is read as the type that it refers to.
/// A file may hold numbers that are not listed.
enum class DataType : int32_t {  // NOLINT(performance-enum-size): holds whatever the file says.
  invalid = 0,
  float32 = 1,
  float64 = 2,
  int32 = 3,
  uint8 = 4,
  int16 = 5,
  int8 = 6,
  string = 7,
  complex64 = 8,
  int64 = 9,
  boolean = 10,
  qint8 = 11,
  quint8 = 12,
  qint32 = 13,
  bfloat16 = 14,
  qint16 = 15,
  quint16 = 16,
  uint16 = 17,
  complex128 = 18,
  float16 = 19,
  resource = 20,
  variant = 21,
  uint32 = 22,
  uint64 = 23,
};

/// "float32", "string", "resource".
std::string name_of(DataType type);

constexpr bool is_complex(DataType type) { return type == DataType::complex64 || type == DataType::complex128; }

/// The IR's type for an element, or for each half of a complex one. Strings, handles and the like have none.
std::optional<DType> storage_of(DataType type);

/// A shape as far as the file knows it.
struct PartialShape {
  bool has_rank = false;
  Ints extents{};  ///< -1 where unknown.

  bool operator==(const PartialShape&) const = default;
};

/// A constant, or the value of a variable.
struct TensorValue {
  DataType type = DataType::invalid;
  Ints extents{};
  /// The first elements, of which the last repeats to fill the shape. With none, the tensor is zeros.
  Bytes elements{};
  /// The same for a tensor of strings.
  std::vector<std::string> strings{};

  /// Complex numbers gain a last axis of 2, for the real and the imaginary part.
  /// Throws Unsupported if the type has no `storage_of`, or if a fill would be unreasonably large.
  Tensor to_tensor() const;
};

/// An attribute that names a function of the library.
struct FunctionName {
  std::string name;
};

/// At most one member has elements. An empty list does not say what it is a list of.
struct AttributeList {
  std::vector<std::string> strings{};
  Ints integers{};
  std::vector<double> reals{};
  std::vector<bool> booleans{};
  std::vector<DataType> types{};
  std::vector<PartialShape> shapes{};
  std::vector<TensorValue> tensors{};
  std::vector<FunctionName> functions{};
};

/// std::monostate stands for no value, and for a template's placeholder.
using Attribute = std::variant<std::monostate, std::string, int64_t, double, bool, DataType, PartialShape, TensorValue,
                               FunctionName, AttributeList>;

/// SavedModels leave out attributes that have their default value, `T` and `dtype` included.
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;
  std::string op;
  /// As written: `node` or `node:1` in a graph; `argument` or `node:result:1` in a function; `^node` for control.
  std::vector<std::string> inputs{};
  Attributes attributes{};
};

struct ArgumentDef {
  std::string name;
  DataType type = DataType::invalid;
  /// Hints, such as `_output_shapes`.
  Attributes attributes{};
};

struct FunctionDef {
  std::string name;
  std::vector<ArgumentDef> arguments{};
  std::vector<ArgumentDef> results{};
  std::vector<NodeDef> nodes{};
  /// From a result's name to its tensor, written as a node's input is.
  std::map<std::string, std::string, std::less<>> returns{};
  /// The names of the nodes that must run even if no result needs them.
  std::vector<std::string> control_returns{};
  Attributes attributes{};
};

struct GraphDef {
  std::vector<NodeDef> nodes{};
  std::map<std::string, FunctionDef, std::less<>> functions{};
  /// The version of the format that the writer used. Up to 21, a placeholder's empty shape meant an unknown one.
  int64_t producer = 0;
};

/// An input or output of a signature.
struct SignatureTensor {
  std::string key;
  std::string tensor{};  ///< `node:1` in the main graph. Empty for a sparse, ragged or other composite tensor.
  DataType type = DataType::invalid;
  PartialShape shape{};
};

/// Both lists are in the order in which the compiled model has them.
struct Signature {
  std::vector<SignatureTensor> inputs{};
  std::vector<SignatureTensor> outputs{};
};

struct Model {
  std::string format;  ///< "graph_def" or "saved_model".
  GraphDef graph{};
  /// None for a bare GraphDef. TensorFlow's own `__saved_model_*` entries are left out.
  std::map<std::string, Signature, std::less<>> signatures{};
  /// Saved values, by the name of the main graph's `VarHandleOp`, `VariableV2` or `Variable` node.
  /// A variable that was not saved is absent.
  std::map<std::string, TensorValue, std::less<>> variables{};
  /// The main graph's nodes that TensorFlow runs once after loading, to fill tables and unsaved variables.
  std::vector<std::string> initializers{};
};

}  // namespace kiln::tensorflow
