#include "import/tensorflow/sorted_table.h"

#include <array>
#include <bit>
#include <cstring>

#include "import/common/wire.h"

namespace kiln::tensorflow {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterSize = 48;
constexpr size_t kTrailerSize = 5;  // After each block: how it is compressed, and a checksum.
/// Keys share their prefixes, so a small file could spell out a vast number of bytes.
constexpr size_t kLongestKey = 4096;

/// Entry [k][b] is the remainder of the byte b followed by k zero bytes.
constexpr auto kCrcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0x82f63b78 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

void require_sound(bool condition) {
  require(condition, "the file is damaged or cut short; download or export the model again");
}

std::string_view take(std::string_view& text, uint64_t count) {
  require_sound(count <= text.size());
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(count);
  return front;
}

/// Of up to 8 bytes.
uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

/// Snappy's format: the length, then literal runs and copies of earlier output.
Bytes decompress(std::string_view rest) {
  const uint64_t size = take_varint(rest);
  std::vector<std::byte> output;
  while (!rest.empty()) {
    const uint64_t tag = little_endian(take(rest, 1));
    const uint64_t kind = tag & 3U;
    const uint64_t count = tag >> 2U;
    if (kind == 0) {
      const uint64_t length = 1 + (count < 60 ? count : little_endian(take(rest, count - 59)));
      for (const char byte : take(rest, length)) output.push_back(static_cast<std::byte>(byte));
      continue;
    }
    const uint64_t length = kind == 1 ? 4 + (count & 7U) : 1 + count;
    const uint64_t distance = little_endian(take(rest, kind == 3 ? 4 : kind)) + (kind == 1 ? (count >> 3U) << 8U : 0);
    require_sound(distance > 0 && distance <= output.size());
    for (uint64_t i = 0; i < length; ++i) output.push_back(output[output.size() - distance]);
  }
  require_sound(output.size() == size);
  return Bytes(std::move(output));
}

struct BlockHandle {
  uint64_t offset;
  uint64_t size;
};

BlockHandle take_handle(std::string_view& text) { return {take_varint(text), take_varint(text)}; }

Bytes read_block(const Bytes& file, BlockHandle handle) {
  require_sound(file.contains(handle.offset, handle.size) && file.contains(handle.offset + handle.size, kTrailerSize));
  const std::string_view trailer = file.text().substr(handle.offset + handle.size, kTrailerSize);
  require(masked_crc32c(file.text().substr(handle.offset, handle.size + 1)) == little_endian(trailer.substr(1)),
          "its checksum fails, so the file is damaged; download or export the model again");
  require_sound(trailer[0] == 0 || trailer[0] == 1);
  const Bytes block = file.slice(handle.offset, handle.size);
  return trailer[0] == 0 ? block : decompress(block.text());
}

template <class Visit>
void for_each_entry(const Bytes& block, const Visit& visit) {
  // A block ends with offsets for binary search and their count, which a full scan has no use for.
  require_sound(block.size() >= 4);
  const uint64_t tail = 4 * (1 + little_endian(block.text().substr(block.size() - 4)));
  require_sound(tail <= block.size());
  std::string key;
  for (std::string_view rest = block.text().substr(0, block.size() - tail); !rest.empty();) {
    const uint64_t shared = take_varint(rest);
    const uint64_t fresh = take_varint(rest);
    const uint64_t value_size = take_varint(rest);
    require_sound(shared <= key.size());
    key.resize(shared);
    key += take(rest, fresh);
    require_sound(key.size() <= kLongestKey);
    const std::string_view value = take(rest, value_size);
    visit(key, block.slice(value.data() - block.text().data(), value.size()));
  }
}

}  // namespace

uint32_t masked_crc32c(std::string_view content) {
  uint32_t crc = ~0U;
  for (; content.size() >= 8; content.remove_prefix(8)) {
    const uint64_t word = little_endian(content.substr(0, 8)) ^ crc;
    crc = 0;
    for (size_t i = 0; i < 8; ++i) crc ^= kCrcTables[7 - i][(word >> (8 * i)) & 0xffU];
  }
  for (const char byte : content) crc = (crc >> 8U) ^ kCrcTables[0][(crc ^ static_cast<uint8_t>(byte)) & 0xffU];
  return std::rotr(~crc, 15) + 0xa282ead8;
}

bool is_sorted_table(const Bytes& content) { return content.size() >= kFooterSize && content.text().ends_with(kMagic); }

std::map<std::string, Bytes> read_sorted_table(const Bytes& content) {
  require_sound(is_sorted_table(content));
  std::string_view footer = content.text().substr(content.size() - kFooterSize);
  take_handle(footer);  // Of filters, which checkpoints do not have.
  std::map<std::string, Bytes> entries;
  uint64_t end = 0;
  for_each_entry(read_block(content, take_handle(footer)), [&](const std::string&, const Bytes& location) {
    std::string_view text = location.text();
    const BlockHandle handle = take_handle(text);
    require_sound(handle.offset >= end);
    for_each_entry(read_block(content, handle),
                   [&](const std::string& key, const Bytes& value) { entries[key] = value; });
    end = handle.offset + handle.size;
  });
  return entries;
}

}  // namespace kiln::tensorflow
