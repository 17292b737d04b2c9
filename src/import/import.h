#pragma once

#include "import/common/imported.h"

namespace kiln {

/// Recognises a model by its content, and translates it. A malformed model throws; one that merely holds
/// unsupported operators comes back with all of them as blockers.
Imported import_model(const Bytes& content, const ImportOptions& options);

}  // namespace kiln
