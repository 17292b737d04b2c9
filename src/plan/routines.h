#pragma once

#include "plan/launcher.h"

namespace kiln {

/// Computes a node of Family::routine into `outputs`, which must be dense.
void launch_routine(Launcher& launcher, const Node& node, std::vector<View> inputs, const std::vector<View>& outputs);

}  // namespace kiln
