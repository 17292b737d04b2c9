#include "io/picture.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "io/orientation.h"
#include "io/pnm.h"
#include "support/text.h"

namespace kiln {
namespace {

struct Layout {
  int64_t height;
  int64_t width;
  int64_t channels;
  bool channels_first;
};

Layout layout_of(const Type& input) {
  const Ints extents = input.extents();
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3 || extent == 4; };
  const auto from_end = [&](size_t place) { return extents[extents.size() - place]; };
  if (product(extents) > 0 && product(extents) < INT_MAX / 4) {
    if (extents.size() >= 3 && is_channels(from_end(1))) return {from_end(3), from_end(2), from_end(1), false};
    if (extents.size() >= 3 && is_channels(from_end(3))) return {from_end(2), from_end(1), from_end(3), true};
    if (extents.size() == 2 && extents[0] > 1) return {extents[0], extents[1], 1, false};
  }
  fail("this is a picture, but the input is {}, which is not shaped like one; give a .npy array instead",
       to_string(input));
}

const stbi_uc* data_of(const Bytes& content) { return reinterpret_cast<const stbi_uc*>(content.data()); }
int size_of(const Bytes& content) { return static_cast<int>(std::min<size_t>(content.size(), INT_MAX)); }

[[noreturn]] void fail_to_decode(std::string_view reason) {
  fail("cannot decode the picture ({}); save it again as PNG or JPEG", printable(reason));
}

/// stb would make the missing rows black.
bool is_short_bitmap(const Bytes& content, int64_t width, int64_t rows) {
  constexpr int64_t kOldestHeaderSize = 12;
  if (!content.text().starts_with("BM")) return false;
  if (content.size() < 30) return true;
  const auto field = [&](DType type, size_t at) { return read_integer(type, content.data() + at); };
  const int64_t pixels_at = field(DType::u32, 10);
  const int64_t bits = field(DType::u16, field(DType::u32, 14) == kOldestHeaderSize ? 24 : 28);
  return !content.contains(pixels_at, round_up(width * bits, 32) / 8 * (rows - 1) + width * bits / 8);
}

std::vector<uint8_t> decode_resized(const Bytes& content, const Layout& layout) {
  const auto channels = static_cast<int>(layout.channels);
  const auto [width, height, pixels] = decode_picture(content, channels);
  std::vector<uint8_t> resized(layout.height * layout.width * channels);
  const int done =
      stbir_resize_uint8_generic(pixels.data(), width, height, 0, resized.data(), static_cast<int>(layout.width),
                                 static_cast<int>(layout.height), 0, channels, STBIR_ALPHA_CHANNEL_NONE, 0,
                                 STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr);
  require(done != 0, "cannot resize a picture of {}x{}; use a smaller one", width, height);
  return resized;
}

/// An 8-bit input is quantised so that black and white lie at the ends of its type, whatever reals those stand for.
void choose_default(PixelScaling& scaling, PictureInput& input) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::i8 || dtype == DType::u8) {
    scaling.range = {lowest_of(dtype), highest_of(dtype)};
    input.scale = 0;
  } else if (is_float(dtype) || input.scale != 0) {
    scaling.range = {-1, 1};
  }
}

void complete(PixelScaling& scaling, int64_t channels) {
  if (scaling.range.empty()) scaling.range = {0, 255};
  require(scaling.range.size() == 2, "--range takes two numbers, as in --range 0,1");
  const auto spread = [&](std::vector<double>& values, double absent, std::string_view flag) {
    if (values.size() <= 1) values.assign(channels, values.empty() ? absent : double{values[0]});
    require(std::ssize(values) == channels, "{} takes one number, or one for each of the {} channels", flag, channels);
  };
  spread(scaling.mean, 0, "--mean");
  spread(scaling.deviation, 1, "--std");
  require(std::ranges::count(scaling.deviation, 0.0) == 0, "--std must not be 0");
}

}  // namespace

bool is_picture(const Bytes& content) {
  const auto starts = [&](std::string_view mark) { return content.text().starts_with(mark); };
  return starts("\x89PNG") || starts("\xff\xd8") || starts("BM") || starts("GIF8") || is_pnm(content);
}

void limit_pixels(int64_t width, int64_t height) {
  constexpr int64_t kMostPixels = int64_t{1} << 27U;
  if (width <= 0 || height <= 0) fail_to_decode("it has no pixels");
  require(width <= kMostPixels / height, "the picture has {}x{} pixels, and the limit is {} in all; scale it down",
          width, height, kMostPixels);
}

Picture decode_picture(const Bytes& content, int channels) {
  if (is_pnm(content)) return decode_pnm(content, channels);
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(data_of(content), size_of(content), &width, &height, nullptr) == 0)
    fail_to_decode("its header is damaged, or states a size or a coding that is not read");
  // A BMP that is stored from the top has a negative height.
  const int64_t rows = std::abs(int64_t{height});
  limit_pixels(width, rows);
  if (is_short_bitmap(content, width, rows)) fail_to_decode("it is cut short, or compressed");
  std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(data_of(content), size_of(content), &width, &height, nullptr, channels), stbi_image_free);
  if (pixels == nullptr) fail_to_decode(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
  Picture stored{width, height, {pixels.get(), pixels.get() + int64_t{width} * height * channels}};
  pixels.reset();
  return upright(std::move(stored), content);
}

Tensor picture_to_tensor(const Bytes& content, PictureInput input, PixelScaling scaling) {
  const Layout layout = layout_of(input.type);
  if (!scaling.is_given()) choose_default(scaling, input);
  complete(scaling, layout.channels);
  const std::vector<uint8_t> pixels = decode_resized(content, layout);
  const int64_t area = layout.height * layout.width;

  TensorBuffer result(input.type.dtype, input.type.extents());
  for (int64_t out = 0, count = result.size(); out < count; ++out) {
    const int64_t channel = (layout.channels_first ? out / area : out) % layout.channels;
    const int64_t position = (layout.channels_first ? out : out / layout.channels) % area;
    const double stretched =
        std::lerp(scaling.range[0], scaling.range[1], pixels[position * layout.channels + channel] / 255.0);
    const double value = (stretched - scaling.mean[channel]) / scaling.deviation[channel];
    const double steps =
        input.scale == 0 ? std::round(value) : std::round(value / input.scale) + static_cast<double>(input.zero_point);
    result.set_real(out, is_float(input.type.dtype) ? value : steps);
  }
  return std::move(result).finish();
}

}  // namespace kiln
