#pragma once

#include "codegen/emitter.h"

namespace kiln::codegen {

/// The IR's `cast`, between any two types.
Val cast(Val x, DType to);

}  // namespace kiln::codegen
