#pragma once

#include "io/picture.h"

namespace kiln {

/// Cameras store what the sensor saw, and say in the EXIF data of `file` how to turn it. Missing or damaged data
/// leaves the picture as it is.
Picture upright(Picture picture, const Bytes& file);

}  // namespace kiln
