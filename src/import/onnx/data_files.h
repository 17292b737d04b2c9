#pragma once

#include <map>
#include <string>

#include "support/files.h"

namespace kiln::onnx {

/// The files beside a model that hold its external data. Each is mapped once, when it is first needed.
class DataFiles {
 public:
  /// `model` is empty for a model that was given as bytes.
  explicit DataFiles(Path model) : model_(std::move(model)) {}

  /// Throws if the file is missing, or does not lie in the model's folder.
  const Bytes& open(const std::string& location);

 private:
  Path resolve(const std::string& location) const;

  Path model_;
  std::map<std::string, Bytes> opened_;
};

}  // namespace kiln::onnx
