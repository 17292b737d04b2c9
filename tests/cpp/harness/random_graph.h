#pragma once

#include "harness/cases.h"

namespace kiln::test {

/// A window that fits `image`, with random strides, dilations and padding.
WindowAttrs random_window(Cases& cases, const Ints& image, int64_t widest = 5);

/// Adds a random network of `steps` operators on images, with a few outputs.
void add_random_graph(Cases& cases, int steps);

}  // namespace kiln::test
