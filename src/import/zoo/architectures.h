#pragma once

#include <span>

#include "import/zoo/layers.h"

namespace kiln::zoo {

struct Architecture {
  std::string_view name;
  /// From the image to the logits.
  Features (*build)(Layers&, Features);
  int64_t side = 224;
};

std::span<const Architecture> architectures();

}  // namespace kiln::zoo
