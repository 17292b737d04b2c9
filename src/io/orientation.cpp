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

/// A PNG's chunks are a size, a type, the data and a checksum.
std::string_view find_exif_in_png(std::string_view png) {
  constexpr size_t kSignatureSize = 8;
  for (size_t at = kSignatureSize; at + 8 <= png.size(); at += 12 + number_at(png, at, 4)) {
    if (png.substr(at + 4, 4) == "eXIf") return png.substr(at + 8, number_at(png, at, 4));
  }
  return {};
}

std::string_view find_exif_in_jpeg(std::string_view jpeg) {
  constexpr std::string_view kMark("Exif\0\0", 6);
  constexpr size_t kFirstApplicationSegment = 0xffe0;
  for (size_t at = 2; number_at(jpeg, at, 2) >= kFirstApplicationSegment; at += 2 + number_at(jpeg, at + 2, 2)) {
    const std::string_view segment = jpeg.substr(std::min(at + 4, jpeg.size()), number_at(jpeg, at + 2, 2));
    if (segment.starts_with(kMark)) return segment.substr(kMark.size());
  }
  return {};
}

/// The TIFF structure that holds a file's EXIF data, or nothing.
std::string_view find_exif(std::string_view file) {
  if (file.starts_with("\x89PNG")) return find_exif_in_png(file);
  return file.starts_with("\xff\xd8") ? find_exif_in_jpeg(file) : "";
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
  Picture turned{transposed ? height : width, transposed ? width : height, std::vector<uint8_t>(pixels.size())};
  auto next = turned.pixels.begin();
  for (int64_t y = 0; y < turned.height; ++y) {
    for (int64_t x = 0; x < turned.width; ++x) {
      const auto [row, column] = transposed ? std::pair(x, y) : std::pair(y, x);
      const int64_t source =
          (rows_reversed ? height - 1 - row : row) * width + (columns_reversed ? width - 1 - column : column);
      next = std::copy_n(pixels.begin() + source * channels, channels, next);
    }
  }
  return turned;
}

}  // namespace kiln
