#pragma once

#include <span>
#include <string>

#include "support/bytes.h"

namespace kiln {

/// A rectangle, in fractions of a picture's width and height.
struct Box {
  double left;
  double top;
  double right;
  double bottom;
};

struct CaptionedBox {
  Box box;
  std::string caption;
  int64_t kind;  ///< Chooses the colour.
};

/// The picture, at its own size, as a PNG file with the boxes drawn on it. Earlier boxes lie on top.
std::string draw_boxes(const Bytes& picture, std::span<const CaptionedBox> boxes);

}  // namespace kiln
