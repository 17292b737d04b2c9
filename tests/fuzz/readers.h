#pragma once

#include <span>

#include "mutators.h"
#include "support/bytes.h"
#include "support/error.h"

namespace kiln::fuzz {

struct Reader {
  std::string_view name;
  /// May throw Error. Any other exception, an internal error, a crash or a hang is a finding.
  void (*read)(const Bytes& input);
  Mutator mutate = mutate_bytes;
};

std::span<const Reader> readers();

/// Lets only a finding escape.
template <class Body>
void attempt(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (std::string_view(error.what()).ends_with("please report it with the model")) throw;
  }
}

}  // namespace kiln::fuzz
