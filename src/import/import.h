#pragma once

#include "import/common/imported.h"
#include "support/files.h"

namespace kiln {

/// The file that holds a model: `path` itself, or the saved_model.pb in that folder.
Path find_model_file(const Path& path);

/// Recognises a model by its content, and translates it. A malformed model throws; one that merely holds
/// unsupported operators comes back with all of them as blockers.
///
/// `path` is the file that `content` came from, if any. Variables and external data lie beside it.
Imported import_model(const Bytes& content, const ImportOptions& options, const Path& path = {});

}  // namespace kiln
