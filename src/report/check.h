#pragma once

#include "driver/pipeline.h"
#include "support/json.h"
#include "tosa/device.h"

namespace kiln {

/// Whether the model compiles, and whether it is TOSA for the device, node by node. It plans the model but generates
/// no code. Throws only if the model is malformed.
Json check_model(Compilation& compilation, const tosa::Device& device = {});

/// The same without the tensors and the work of each node. It is all that `format_check` reads, and far smaller.
Json check_verdicts(Compilation& compilation, const tosa::Device& device = {});

std::string format_check(const Json& report);

}  // namespace kiln
