#pragma once

#include "driver/options.h"
#include "support/files.h"

namespace kiln {

struct ModelFile {
  std::string name;  ///< Stands for the model in errors.
  Bytes content;
  Path path{};                ///< Of `content`; empty if that came from memory.
  std::string zoo_network{};  ///< In place of content.

  /// Takes a file, the folder of a SavedModel, or zoo:NAME.
  static ModelFile read(const Path& location);
};

/// Translates the model, and binds the inputs that the options make constants or state.
Imported import_file(const ModelFile& file, const CompileOptions& options);

}  // namespace kiln
