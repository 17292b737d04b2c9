#pragma once

#include <vector>

#include "ir/tensor.h"

namespace kiln {

/// Pixel values 0..255 are stretched over `range`, and then become (x - mean) / deviation. The mean and the
/// deviation have one entry, or one for each channel. An empty member was not asked for.
struct PixelScaling {
  std::vector<double> range;
  std::vector<double> mean;
  std::vector<double> deviation;

  bool is_given() const { return !range.empty() || !mean.empty() || !deviation.empty(); }
};

bool is_picture(const Bytes& content);

/// Decodes a picture and fits it to an image-shaped input: resized, with as many channels, in the same layout,
/// and repeated over the batch. Left to itself, it gives floats from -1 to 1, and integers the pixels as they are.
Tensor picture_to_tensor(const Bytes& content, const Type& input, PixelScaling scaling);

}  // namespace kiln
