#pragma once

#include "plan/epilogue.h"
#include "plan/launcher.h"

namespace kiln {

/// Launches a convolution by Winograd's method, if that suits it and is quicker. Tells whether it did.
bool launch_winograd(Launcher& launcher, const WindowAttrs& window, const View& image, const View& filter,
                     const Epilogue& epilogue);

}  // namespace kiln
