#pragma once

#include "tosa/graph.h"

namespace kiln::tosa {

/// The operator's way along the height and the width, which are its last two spatial axes.
inline WindowAttrs window_of(const Attributes& attributes, Ints size) {
  const auto pad = attributes.pad.end() - 4;
  WindowAttrs window{std::move(size),
                     {attributes.stride.end() - 2, attributes.stride.end()},
                     {1, 1},
                     {pad[0], pad[2]},
                     {pad[1], pad[3]}};
  if (!attributes.dilation.empty()) window.dilations.assign(attributes.dilation.end() - 2, attributes.dilation.end());
  return window;
}

}  // namespace kiln::tosa
