#pragma once

#include <optional>
#include <string>

#include "target/features.h"

namespace kiln {

/// What a string such as `llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -mattr=+neon` asks for.
struct TvmTarget {
  std::optional<Arch> arch;
  std::string cpu;       ///< May be empty.
  std::string features;  ///< Each with its sign, between commas.
};

/// Empty if the text is not in TVM's form. Throws if it is, but holds what cannot be obeyed.
std::optional<TvmTarget> parse_tvm_target(std::string_view text);

}  // namespace kiln
