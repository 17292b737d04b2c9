// Reading the four outputs of TFLite_Detection_PostProcess.
#pragma once

#include <optional>

#include "io/drawing.h"
#include "ir/tensor.h"

namespace kiln::cli {

/// Which output is which.
struct DetectorOutputs {
  size_t boxes;    ///< [1, n, 4]: top, left, bottom and right, as fractions.
  size_t classes;  ///< [1, n]
  size_t scores;   ///< [1, n]
  size_t count;    ///< [1]: how many of the n are valid.
};

struct Detection {
  Box box;
  int64_t index;  ///< Of the class.
  double score;
};

/// Nothing unless the outputs, which hold real values, have a detector's shapes.
std::optional<DetectorOutputs> find_detector_outputs(const std::vector<Tensor>& outputs);

/// The valid detections with a score of `threshold` or more, best first.
std::vector<Detection> read_detections(const std::vector<Tensor>& outputs, const DetectorOutputs& roles,
                                       double threshold);

}  // namespace kiln::cli
