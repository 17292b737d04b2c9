#pragma once

#include "driver/options.h"
#include "import/archive/packed_model.h"

namespace kiln {

struct ModelFile {
  std::string name;  ///< Stands for the model in errors.
  Bytes content;
  Path path{};                ///< Of `content` or of its archive; empty if that came from memory.
  std::string zoo_network{};  ///< In place of content.
  /// Where `content` came out of an archive.
  std::optional<archive::PackedModel> packed{};

  /// Takes a file, the folder of a SavedModel, an archive that holds one model, ARCHIVE/MEMBER, or zoo:NAME.
  static ModelFile read(const Path& location);
  /// Takes the bytes of a model's file or of an archive.
  static ModelFile from_memory(std::string name, Bytes content);
};

/// Translates the model, and binds the inputs that the options make constants or state.
Imported import_file(const ModelFile& file, const CompileOptions& options);

}  // namespace kiln
