#pragma once

#include "support/bytes.h"

namespace kiln::archive {

bool is_gzip(const Bytes& file);

/// Joins the streams of a file that has several, and ignores what follows the last, as gzip does.
Bytes gunzip(const Bytes& file);

}  // namespace kiln::archive
