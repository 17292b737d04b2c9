#include "io/drawing.h"

#include <stb/stb_easy_font.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "io/picture.h"

namespace kiln {
namespace {

using Colour = std::array<uint8_t, 3>;

/// All are light enough for black text.
constexpr Colour kPalette[] = {{255, 214, 0}, {0, 229, 255},   {118, 255, 3},   {255, 128, 171},
                               {255, 145, 0}, {179, 157, 255}, {100, 255, 218}, {255, 255, 255}};
constexpr Colour kInk = {0, 0, 0};

/// Lines and letters grow by one pixel for each this many pixels of the picture's longer side.
constexpr int kPixelsPerDot = 400;
constexpr int kCaptionHeight = 12;
constexpr int kCaptionMargin = 2;
constexpr size_t kLongestCaption = 200;

/// A corner of one of the font's strokes, as stb_easy_font lays it out. Opposite corners are two apart.
struct Vertex {
  float x, y, z;
  std::array<uint8_t, 4> colour;
};
using Stroke = std::array<Vertex, 4>;
constexpr size_t kMostStrokesPerLetter = 16;

class Canvas {
 public:
  explicit Canvas(Picture picture)
      : picture_(std::move(picture)), dot_(1 + std::max(picture_.width, picture_.height) / kPixelsPerDot) {}

  void draw(const CaptionedBox& item) {
    const Colour& colour = kPalette[floor_mod(item.kind, std::ssize(kPalette))];
    const int left = to_pixel(item.box.left, picture_.width);
    const int top = to_pixel(item.box.top, picture_.height);
    const int right = to_pixel(item.box.right, picture_.width);
    const int bottom = to_pixel(item.box.bottom, picture_.height);
    const int line = dot_ + 1;
    fill(left, top, right, top + line, colour);
    fill(left, bottom - line, right, bottom, colour);
    fill(left, top, left + line, bottom, colour);
    fill(right - line, top, right, bottom, colour);
    write(item.caption.substr(0, kLongestCaption), left, std::max(top - kCaptionHeight * dot_, 0), colour);
  }

  std::string to_png() const {
    std::string png;
    const auto append = [](void* to, void* data, int size) {
      static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
    };
    const int done =
        stbi_write_png_to_func(append, &png, picture_.width, picture_.height, 3, picture_.pixels.data(), 0);
    require(done != 0, "cannot encode a picture of {}x{}; use a smaller one", picture_.width, picture_.height);
    return png;
  }

 private:
  static int to_pixel(double fraction, int extent) {
    return static_cast<int>(std::lround(std::fmin(std::fmax(fraction, 0), 1) * extent));
  }

  /// The right and bottom edges are left out, and so is whatever lies outside the picture.
  void fill(int left, int top, int right, int bottom, const Colour& colour) {
    for (int64_t y = std::max(top, 0); y < std::min(bottom, picture_.height); ++y) {
      for (int64_t x = std::max(left, 0); x < std::min(right, picture_.width); ++x)
        std::ranges::copy(colour, &picture_.pixels[(y * picture_.width + x) * 3]);
    }
  }

  void write(std::string text, int left, int top, const Colour& background) {
    // The font has printable ASCII alone.
    std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
    const int width = (stb_easy_font_width(text.data()) + 2 * kCaptionMargin) * dot_;
    left = std::max(std::min(left, picture_.width - width), 0);
    fill(left, top, left + width, top + kCaptionHeight * dot_, background);

    std::vector<Stroke> strokes(text.size() * kMostStrokesPerLetter);
    strokes.resize(stb_easy_font_print(kCaptionMargin, kCaptionMargin, text.data(), nullptr, strokes.data(),
                                       static_cast<int>(strokes.size() * sizeof(Stroke))));
    const auto dots = [&](float count) { return static_cast<int>(count) * dot_; };
    for (const Stroke& s : strokes)
      fill(left + dots(s[0].x), top + dots(s[0].y), left + dots(s[2].x), top + dots(s[2].y), kInk);
  }

  Picture picture_;
  int dot_;
};

}  // namespace

std::string draw_boxes(const Bytes& picture, std::span<const CaptionedBox> boxes) {
  Canvas canvas(decode_picture(picture, 3));
  std::for_each(boxes.rbegin(), boxes.rend(), [&](const CaptionedBox& box) { canvas.draw(box); });
  return canvas.to_png();
}

}  // namespace kiln
