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

/// An image-shaped input. If `scale` is not 0, it stands for scale * (stored - zero_point).
struct PictureInput {
  Type type;
  double scale = 0;
  int64_t zero_point = 0;
};

/// Bytes in rows from the top, with each pixel's channels together.
struct Picture {
  int width;
  int height;
  std::vector<uint8_t> pixels;
};

/// Judges by the first bytes, so that a damaged picture is still recognised.
bool is_picture(const Bytes& content);

/// Throws for a picture with no pixels, or with more than any camera gives.
void limit_pixels(int64_t width, int64_t height);

/// Upright, with 8 bits a value, as grey (1 channel), RGB (3) or RGBA (4). An alpha that is not asked for is dropped.
Picture decode_picture(const Bytes& content, int channels);

/// Decodes a picture and fits it to an input: resized, with as many channels, in the same layout, repeated over the
/// batch, scaled and quantised. Left to itself, it spreads the pixels over the whole of an 8-bit type, gives other
/// real values from -1 to 1, and other integers the pixels as they are.
Tensor picture_to_tensor(const Bytes& content, PictureInput input, PixelScaling scaling);

}  // namespace kiln
