#pragma once

#include <optional>

#include "ir/attributes.h"
#include "kernel/winograd.h"
#include "plan/chooser.h"
#include "target/target.h"

namespace kiln {

/// How one convolution is done by Winograd's method.
struct WinogradChoice {
  std::array<WinogradAxis, 2> axes;
  /// The tiles that go through all three steps together. Empty for all of them.
  std::optional<int64_t> tiles_per_block;
  /// The output channels that go through the last two together. They divide the layer's.
  int64_t channels_per_block;
};

/// Empty if the direct method is about as quick. `result` is [batch, y, x, channel].
std::optional<WinogradChoice> choose_winograd(const WindowAttrs& window, const Shape& result, int64_t depth,
                                              const Target& target, const Chooser& chooser);

}  // namespace kiln
