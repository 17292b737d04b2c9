// The sorted string table that indexes a checkpoint: LevelDB's format.
#pragma once

#include <map>
#include <string>

#include "support/bytes.h"

namespace kiln::tensorflow {

bool is_sorted_table(const Bytes& content);

/// Checks every block's checksum.
std::map<std::string, Bytes> read_sorted_table(const Bytes& content);

/// CRC-32C, rotated and offset as tables and checkpoints store it.
uint32_t masked_crc32c(std::string_view content);

}  // namespace kiln::tensorflow
