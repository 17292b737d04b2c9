#pragma once

#include <string>

#include "support/bytes.h"

namespace kiln {

bool is_elf(const Bytes& content);

/// The JSON summary of a compiled shared library, for any architecture. Nothing is loaded or run. Throws if
/// the file is truncated, or is not one of Tensorkiln's.
std::string read_summary(const Bytes& library);

/// Whether a summary is that of a library for several targets. It is quicker than parsing.
bool has_variants(std::string_view summary);

/// Whether it is that of a library with partitions for a GPU.
bool uses_device(std::string_view summary);

/// Throws unless the library is for this machine's architecture.
void require_native(const Bytes& library);

}  // namespace kiln
