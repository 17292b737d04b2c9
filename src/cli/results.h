// What `kiln run` says about a model's outputs.
#pragma once

#include "cli/arguments.h"
#include "load/loaded_model.h"
#include "support/json.h"

namespace kiln::cli {

/// Small outputs come with their values, and those that look like class scores with their best classes.
Json describe_results(const LoadedModel& model, const std::vector<Tensor>& outputs, const Arguments& arguments);

std::string format_results(const Json& results);

}  // namespace kiln::cli
