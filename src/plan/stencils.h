#pragma once

#include "plan/epilogue.h"
#include "plan/launcher.h"

namespace kiln {

/// Launches a convolution, transposed convolution, matmul or pool on `inputs`, with its epilogue.
void launch_stencil(Launcher& launcher, const Node& anchor, const std::vector<View>& inputs, const Epilogue& epilogue);

}  // namespace kiln
