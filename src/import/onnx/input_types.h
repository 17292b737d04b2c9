#pragma once

#include "import/common/imported.h"
#include "import/onnx/model.h"

namespace kiln::onnx {

/// Works out the types of a function's inputs from what the file declares and what the user gives.
class InputTypes {
 public:
  /// Declares the inputs' dimensions in `module`. An axis that a given shape or constant fixes for one input of the
  /// graph is fixed for all that call it by the same name.
  InputTypes(const GraphProto& graph, ImportOptions options, Module& module);

  Type declare(const std::string& name, const TypeProto& declared);
  /// The user's constant for this input.
  Tensor constant(const std::string& name, const TypeProto& declared) const;
  /// Throws if the user gave a dimension that no input has.
  void check_dims() const;

 private:
  /// The file's shape, with symbols for named axes and -1 for other open ones.
  std::optional<Shape> stated_shape(const TypeProto& declared);
  Dim symbol_for(const std::string& axis_name);

  ImportOptions options_;
  Module& module_;
  std::map<std::string, std::string> identifiers_;  // By the file's name for an axis.
  std::map<std::string, Dim> given_axes_;           // By the same.
};

}  // namespace kiln::onnx
