#pragma once

#include "target/target.h"

namespace kiln {

/// The float32 operations a second that one core of this machine reaches on multiply-adds that touch no
/// memory, with its widest vectors. Takes about 50 ms.
double measure_peak_flops();

}  // namespace kiln
