#pragma once

#include <random>

#include "load/input_shapes.h"

namespace kiln {

/// Noise for one input. A dimension that is still open takes its highest value if it has one, else 1 for a batch axis
/// and 64 for any other.
Tensor make_up_input(InputShapes& shapes, size_t input, std::mt19937& random);

}  // namespace kiln
