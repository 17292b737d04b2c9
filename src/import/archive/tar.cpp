#include "import/archive/tar.h"

#include <charconv>
#include <optional>
#include <utility>

#include "support/text.h"

namespace kiln::archive {
namespace {

constexpr size_t kBlock = 512;

void require_intact(bool intact) { require(intact, "the archive is damaged; {}", kDownloadIt); }

std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

std::optional<uint64_t> parse_number(std::string_view digits, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

/// Octal digits among blanks; or, as GNU tar writes 8 GiB and more, big-endian bytes after the byte 0x80.
std::optional<uint64_t> parse_field(std::string_view field) {
  if (field[0] != '\x80') {
    const std::vector<std::string> words = split(up_to_nul(field), " ");
    return words.empty() ? 0 : parse_number(words[0], 8);
  }
  uint64_t number = 0;
  for (const uint8_t byte : field.substr(1)) {
    if (number >> 56U != 0) return std::nullopt;
    number = number << 8U | byte;
  }
  return number;
}

struct Header {
  std::string_view block;

  char type() const { return block[156]; }
  std::optional<uint64_t> size() const { return parse_field(block.substr(124, 12)); }
  bool ends_archive() const { return block.find_first_not_of('\0') == std::string_view::npos; }

  /// GNU tar, whose mark ends in a blank, keeps other things where ustar has the name's first part.
  std::string name() const {
    const std::string last(up_to_nul(block.substr(0, 100)));
    const std::string first(up_to_nul(block.substr(257, 6)) == "ustar" ? up_to_nul(block.substr(345, 155)) : "");
    return first.empty() ? last : first + "/" + last;
  }

  bool is_intact() const {
    constexpr size_t kChecksumAt = 148;
    constexpr size_t kChecksumSize = 8;
    uint64_t sum = 0;
    for (size_t i = 0; i < kBlock; ++i)
      sum += i >= kChecksumAt && i < kChecksumAt + kChecksumSize ? ' ' : static_cast<uint8_t>(block[i]);
    return parse_field(block.substr(kChecksumAt, kChecksumSize)) == sum;
  }
};

/// What extension headers say of the member that follows them.
struct Overrides {
  std::optional<std::string> name;
  std::optional<uint64_t> size;
  bool is_sparse = false;

  /// Each record is "LENGTH KEY=VALUE\n", and its length counts all of that.
  void read_pax(std::string_view records) {
    while (!records.empty()) {
      const size_t blank = records.find(' ');
      const uint64_t length = parse_number(records.substr(0, blank), 10).value_or(0);
      require_intact(blank < length && blank + 2 <= length && length <= records.size());
      const std::string_view record = records.substr(blank + 1, length - blank - 2);
      records.remove_prefix(length);
      const std::string_view value = record.substr(record.find('=') + 1);
      if (record.starts_with("path=")) name = up_to_nul(value);
      if (record.starts_with("size=")) size = parse_number(value, 10);
      if (record.starts_with("GNU.sparse.")) is_sparse = true;
    }
  }
};

}  // namespace

bool is_tar(const Bytes& file) { return file.size() >= kBlock && Header{file.text().substr(0, kBlock)}.is_intact(); }

std::vector<Member> untar(const Bytes& file) {
  constexpr std::string_view kExtensionTypes = "LKxg";
  constexpr std::string_view kFileTypes("07\0", 3);
  constexpr std::string_view kTypesWithoutData = "123456";
  const auto slice = [&](size_t at, uint64_t size) {
    require(file.contains(at, size), "the archive is cut short; {}", kDownloadIt);
    return file.slice(at, size);
  };
  std::vector<Member> members;
  Overrides pending;
  for (size_t at = 0; at < file.size();) {
    const Header header{slice(at, kBlock).text()};
    if (header.ends_archive()) break;
    require_intact(header.is_intact() && header.size());
    const auto is_one_of = [&](std::string_view types) { return types.find(header.type()) != std::string_view::npos; };
    const Overrides stated = is_one_of(kExtensionTypes) ? Overrides{} : std::exchange(pending, {});
    const Bytes content = slice(at + kBlock, is_one_of(kTypesWithoutData) ? 0 : stated.size.value_or(*header.size()));
    at += kBlock + (content.size() + kBlock - 1) / kBlock * kBlock;

    std::string name = stated.name.value_or(header.name());
    if (stated.is_sparse || header.type() == 'S') fail("{} is stored as a sparse file; {}", quote(name), kUnpackIt);
    if (header.type() == 'L') pending.name = up_to_nul(content.text());
    if (header.type() == 'x') pending.read_pax(content.text());
    if (is_one_of(kFileTypes) && !name.ends_with('/')) members.push_back({std::move(name), content});
    limit_members(members.size(), kUnpackIt);
  }
  return members;
}

}  // namespace kiln::archive
