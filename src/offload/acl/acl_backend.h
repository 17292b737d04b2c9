#pragma once

#include "offload/backend.h"

namespace kiln::acl {

/// Arm's Compute Library, through shims/acl.
const Backend& backend();

}  // namespace kiln::acl
