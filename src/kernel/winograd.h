// Winograd's convolution. Along one axis, m outputs of r taps take m + r - 1 products in place of m * r: inputs and
// taps are turned into the values of polynomials at that many points, multiplied, and turned back.
//
// The points are 0, pairs p and -p, and infinity. They are numbered in that order.
#pragma once

#include <array>
#include <vector>

#include "ir/type.h"

namespace kiln {

struct WinogradAxis {
  int64_t outputs = 1;  ///< Of one tile.
  int64_t taps = 1;
  Dim pad = 0;
  Dim tiles = 1;

  /// 1, 4, 6 or 8.
  int64_t points() const { return outputs + taps - 1; }
};

/// A core that turns an image's tiles into planes, one for each pair of points, or planes back into an image. The
/// iteration is the image's [batch, y, x, channel], and each tile is a task. A plane is [tile, channel].
struct WinogradTransform {
  bool to_planes;
  std::array<WinogradAxis, 2> axes;
  Dim tile_stride;
  Dim plane_stride;
  bool biased = false;  ///< The operand after the planes is added to the image.
};

/// The positive point of each pair.
std::vector<double> paired_points(int64_t points);

/// The coefficients, lowest first, of the product of x - p * p over the paired points other than `left_out`.
std::vector<double> vanishing_polynomial(int64_t points, double left_out = 0);

/// By point and then by tap: the factors that transform a filter.
std::vector<std::vector<double>> filter_transform(const WinogradAxis& axis);

}  // namespace kiln
