#include "io/orientation.h"

#include <algorithm>

namespace kiln {
namespace {

/// 0 if it lies outside the data.
size_t number_at(std::string_view data, size_t position, size_t size, bool big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < size && position + size <= data.size(); ++i) {
    number = number << 8U | static_cast<uint8_t>(data[position + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

/// The TIFF structure within a JPEG's EXIF segment, or nothing.
std::string_view find_exif(std::string_view jpeg) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  constexpr size_t kFirstApplicationSegment = 0xffe0;
  if (!jpeg.starts_with("\xff\xd8")) return {};
  for (size_t at = 2; number_at(jpeg, at, 2) >= kFirstApplicationSegment; at += 2 + number_at(jpeg, at + 2, 2)) {
    const std::string_view segment = jpeg.substr(std::min(at + 4, jpeg.size()), number_at(jpeg, at + 2, 2));
    if (segment.starts_with(kMark)) return segment.substr(kMark.size());
  }
  return {};
}

size_t read_orientation(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  const bool big_endian = tiff.starts_with("MM");
  const size_t directory = number_at(tiff, 4, 4, big_endian);
  for (size_t i = 0; i < number_at(tiff, directory, 2, big_endian); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (number_at(tiff, entry, 2, big_endian) == kOrientationTag) return number_at(tiff, entry + 8, 2, big_endian);
  }
  return 1;
}

}  // namespace

Picture upright(Picture picture, const Bytes& file) {
  const size_t orientation = read_orientation(find_exif(file.text()));
  if (orientation < 2 || orientation > 8) return picture;
  const bool transposed = orientation >= 5;
  const bool columns_reversed = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool rows_reversed = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  const auto& [width, height, pixels] = picture;
  const int64_t channels = std::ssize(pixels) / width / height;
  Picture turned{transposed ? height : width, transposed ? width : height, {}};
  for_each_index(Ints{turned.height, turned.width}, [&](const Ints& at) {
    const int64_t row = at[transposed ? 1 : 0];
    const int64_t column = at[transposed ? 0 : 1];
    const int64_t source =
        (rows_reversed ? height - 1 - row : row) * width + (columns_reversed ? width - 1 - column : column);
    std::copy_n(pixels.begin() + source * channels, channels, std::back_inserter(turned.pixels));
  });
  return turned;
}

}  // namespace kiln
