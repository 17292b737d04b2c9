// Finds the model among the other things that model zoos pack with it.
#pragma once

#include "import/archive/archive.h"
#include "import/common/imported.h"

namespace kiln::archive {

struct PackedModel {
  std::string file_name;  ///< Without its folder.
  Bytes content;
  /// Its external data or its checkpoint, named from the model's folder.
  Files companions;
};

/// The one model among `files`, or among those that `wanted` names unless that is empty. Where there are several, the
/// error lists them as paths that start with `archive`, which is empty for an archive that came from memory.
PackedModel choose_model(const Files& files, const std::string& wanted, const Path& archive);

/// The importers open a model's companions by name, so these lie in a private folder for as long as this takes.
Imported import_packed(const PackedModel& model, const ImportOptions& options);

}  // namespace kiln::archive
