#include "io/pnm.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace kiln {
namespace {

constexpr std::string_view kSpace = " \t\n\v\f\r";

void require_intact(bool intact) {
  require(intact, "cannot decode the picture (it is damaged or cut short); save it again as PNG or JPEG");
}

/// Removes from the header a number, the space and comments before it, and one blank after it.
int64_t take_number(std::string_view& text) {
  const auto skip_to = [&](size_t at) { text.remove_prefix(std::min(at, text.size())); };
  for (skip_to(text.find_first_not_of(kSpace)); text.starts_with('#'); skip_to(text.find_first_not_of(kSpace)))
    skip_to(text.find_first_of("\r\n"));
  const size_t end = text.find_first_not_of("0123456789");
  const std::optional<int64_t> number = parse_integer(text.substr(0, end));
  require_intact(number && end != std::string_view::npos);
  skip_to(text[end] == '#' ? end : end + 1);
  return *number;
}

}  // namespace

bool is_pnm(const Bytes& content) { return content.text().starts_with("P5") || content.text().starts_with("P6"); }

Picture decode_pnm(const Bytes& content, int channels) {
  const int64_t colours = content.text().starts_with("P6") ? 3 : 1;
  std::string_view text = content.text().substr(2);
  const int64_t width = take_number(text);
  const int64_t height = take_number(text);
  const int64_t white = take_number(text);
  limit_pixels(width, height);
  const int64_t value_size = white > UINT8_MAX ? 2 : 1;
  require_intact(white >= 1 && white <= UINT16_MAX && width * height * colours * value_size <= std::ssize(text));

  const auto value_at = [&](int64_t index) {
    int64_t value = 0;
    for (const uint8_t byte : text.substr(index * value_size, value_size)) value = value * 256 + byte;
    return static_cast<uint8_t>((std::min(value, white) * UINT8_MAX + white / 2) / white);
  };
  Picture picture{static_cast<int>(width), static_cast<int>(height), std::vector<uint8_t>(width * height * channels)};
  for (int64_t i = 0; i < width * height; ++i) {
    std::array<uint8_t, 4> pixel = {0, 0, 0, UINT8_MAX};
    for (int64_t colour = 0; colour < 3; ++colour) pixel[colour] = value_at(i * colours + colour % colours);
    // The weights with which stb turns the other formats grey.
    if (channels == 1) pixel[0] = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) / 256;
    std::copy_n(pixel.begin(), channels, picture.pixels.begin() + i * channels);
  }
  return picture;
}

}  // namespace kiln
