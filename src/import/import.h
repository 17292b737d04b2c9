#pragma once

#include "import/common/imported.h"
#include "support/files.h"

namespace kiln {

/// The file that holds a model: `path` itself, or the saved_model.pb in that folder.
Path find_model_file(const Path& path);

/// Judges by the first bytes.
bool is_model(const Bytes& file);

/// Recognises a model by its content, and translates it. A malformed model throws; one that merely holds
/// unsupported operators comes back with all of them as blockers.
///
/// `path` is where `file` came from, if any. Variables and external data lie beside it.
Imported import_model(const Bytes& file, const ImportOptions& options, const Path& path = {});

}  // namespace kiln
