// Matching the user's files to a model's inputs and outputs.
#pragma once

#include "cli/arguments.h"
#include "load/loaded_model.h"

namespace kiln::cli {

/// What becomes of an input for which no file is given.
enum class Missing : uint8_t { refused, made_up };

/// The model's inputs in order, each of the right type and shape.
std::vector<Tensor> gather_inputs(const LoadedModel& model, const Arguments& arguments, Missing missing);

/// The arrays of an .npy or .npz file, under their outputs' names where they have one.
std::map<std::string, Tensor> read_expected(const LoadedModel& model, const Path& path);

}  // namespace kiln::cli
