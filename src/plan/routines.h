#pragma once

#include "plan/launcher.h"

namespace kiln {

/// Whether the view's elements follow each other in row-major order, as a routine needs them to.
bool is_dense(const View& view);

/// The launch that computes a node of Family::routine into `outputs`, which must be dense. The copies that have to
/// come before it are launched at once.
Launch plan_routine(Launcher& launcher, const Node& node, std::vector<View> inputs, const std::vector<View>& outputs);

}  // namespace kiln
