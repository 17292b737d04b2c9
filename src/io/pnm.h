// Netpbm's binary grey and colour pictures. stb's reader ignores their depth, and overruns those of 16 bits.
#pragma once

#include "io/picture.h"

namespace kiln {

bool is_pnm(const Bytes& content);
Picture decode_pnm(const Bytes& content, int channels);

}  // namespace kiln
