// Matching the user's files to a model's inputs and outputs.
#pragma once

#include "cli/arguments.h"
#include "driver/pipeline.h"

namespace kiln::cli {

/// What becomes of an input for which no file is given.
enum class Missing : uint8_t { refused, made_up };

struct Inputs {
  std::vector<Tensor> tensors;   ///< In the model's order, each of the right type and shape.
  std::optional<Bytes> picture;  ///< The first file that was one.
};

/// `file` may say how pictures are scaled. A dimension that no file settles is made up too: its highest value if it
/// has one, else 1 for a batch axis and 64 for any other.
Inputs gather_inputs(const ModelFile& file, const LoadedModel& model, int entry, const Arguments& arguments,
                     Missing missing);

/// The arrays of an .npy or .npz file, under their outputs' names where they have one.
std::map<std::string, Tensor> read_expected(const LoadedModel& model, const Path& path);

}  // namespace kiln::cli
