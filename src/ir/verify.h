#pragma once

#include "ir/module.h"

namespace kiln {

/// Throws unless the module is consistent: types follow from operands, ports match their function, and every
/// state variable and source that a node names exists.
void verify(const Module& module);

}  // namespace kiln
