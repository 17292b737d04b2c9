// What a Resize or Upsample node asks for, whichever opset and operands it says it with.
#pragma once

#include <utility>

#include "import/onnx/operation.h"

namespace kiln::onnx {

enum class Filter : uint8_t { nearest, linear, cubic };

enum class Mapping : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

/// Before opset 11, an enlargement rounds down and a reduction up.
enum class Nearest : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, by_direction };

struct ResizedAxis {
  int64_t index;
  Dim from;
  Dim to;
  /// The scale is `gives` / `per`. Two float64 scalars keep a ratio of sizes exact, and with it the ties.
  Value gives;
  Value per;
  bool fills;                                     ///< The scale is known to be `to` / `from`.
  std::optional<int64_t> factor{};                ///< The scale, if it is known to be a whole number.
  std::optional<std::pair<Value, Value>> crop{};  ///< The start and the end, as fractions of the axis.
};

struct ResizeRequest {
  Filter filter = Filter::nearest;
  Mapping mapping = Mapping::asymmetric;
  Nearest nearest = Nearest::by_direction;
  double cubic_a = 0;
  bool antialias = false;
  bool exclude_outside = false;
  double outside = 0;               ///< What a crop gives beyond the image.
  std::vector<ResizedAxis> axes{};  ///< Those that may change, ascending.
};

ResizeRequest read_resize_request(Operation& op);

}  // namespace kiln::onnx
