// What a TFLite file's metadata says about using the model. Compiling needs none of it.
#pragma once

#include <string>

#include "io/labels.h"
#include "io/picture.h"

namespace kiln {

/// How the input of this name wants its pixels. Empty if the file does not say, or is not a TFLite model.
PixelScaling stated_scaling(const Bytes& model, std::string_view input);

/// The classes' names for the output of this name, from the archive at the file's end. Empty if there are none.
LabelFile packed_labels(const Bytes& model, std::string_view output);

}  // namespace kiln
