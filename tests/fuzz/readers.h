#pragma once

#include <span>

#include "mutators.h"
#include "support/bytes.h"

namespace kiln::fuzz {

struct Reader {
  std::string_view name;
  /// May throw Error. Any other exception, an internal error, a crash or a hang is a finding.
  void (*read)(const Bytes& input);
  Mutator mutate = mutate_bytes;
};

std::span<const Reader> readers();

}  // namespace kiln::fuzz
