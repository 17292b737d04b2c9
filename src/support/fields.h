// Several byte strings as one: their count, their sizes, and then each in turn.
#pragma once

#include "support/bytes.h"

namespace kiln {

/// The pieces of the whole, in order. No field is copied.
std::vector<Bytes> join_fields(std::vector<Bytes> fields);

/// Throws unless `whole` is exactly what `join_fields` made.
std::vector<Bytes> split_fields(const Bytes& whole);

}  // namespace kiln
