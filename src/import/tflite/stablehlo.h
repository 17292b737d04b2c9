#pragma once

#include "import/tflite/lowerings.h"

namespace kiln::tflite {

/// The composite operator, and the elementwise StableHLO operators that LiteRT can run.
Lowerings stablehlo_lowerings();

}  // namespace kiln::tflite
