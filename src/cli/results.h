// What `kiln run` says about a model's outputs.
#pragma once

#include "cli/arguments.h"
#include "driver/pipeline.h"
#include "support/json.h"

namespace kiln::cli {

/// Small outputs come with their real values, those that look like class scores with their best classes, and a
/// detector's with its boxes. `file` may hold the labels.
Json describe_results(const ModelFile& file, std::span<const kiln_port> ports, const std::vector<Tensor>& outputs,
                      const Arguments& arguments);

std::string format_results(const Json& results);

/// A PNG file of the picture with the boxes of `results` on it.
std::string draw_results(const Json& results, const Bytes& picture);

}  // namespace kiln::cli
