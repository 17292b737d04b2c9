#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

/// A layer of filters, each of which weighs its last few responses. Every unit sums `rank` of them.
void lower_svdf(Operator& op);

}  // namespace kiln::tflite
