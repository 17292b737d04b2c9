// Debian 12's minizip cannot open members whose sizes are in zip64 fields, so the records are read here.
#include "import/archive/zip.h"

#define ZLIB_CONST
#include <sys/stat.h>
#include <zlib.h>

#include <optional>
#include <utility>

#include "support/interrupt.h"
#include "support/text.h"

namespace kiln::archive {
namespace {

constexpr std::string_view kMemberMark = "PK\003\004";
constexpr std::string_view kEntryMark = "PK\001\002";
constexpr std::string_view kEndMark = "PK\005\006";
constexpr std::string_view kZip64EndMark = "PK\006\006";
constexpr std::string_view kZip64LocatorMark = "PK\006\007";
constexpr size_t kMemberSize = 30;
constexpr size_t kEntrySize = 46;
constexpr size_t kEndSize = 22;
constexpr size_t kZip64EndSize = 56;
constexpr size_t kZip64LocatorSize = 20;
constexpr uint64_t kStored = 0;

uint64_t field(std::string_view record, size_t at, size_t size) {
  uint64_t number = 0;
  for (size_t i = size; i-- > 0;) number = number << 8U | static_cast<uint8_t>(record[at + i]);
  return number;
}

/// Only a comment may follow the record that ends an archive.
std::optional<size_t> find_end(std::string_view file) {
  if (file.size() < kEndSize) return std::nullopt;
  const size_t last = file.size() - kEndSize;
  const size_t first = last - std::min<size_t>(last, UINT16_MAX);
  for (size_t at = last + 1; at-- > first;) {
    // The lengths of the comment and the directory tell the record from a model's weights that look like its mark.
    const std::string_view record = file.substr(at);
    if (!record.starts_with(kEndMark) || field(record, 20, 2) > last - at) continue;
    if (field(record, 12, 4) <= at || field(record, 12, 4) == UINT32_MAX) return at;
  }
  return std::nullopt;
}

/// What the directory says of a member.
struct Entry {
  std::string name;
  bool is_link;
  bool is_encrypted;
  uint64_t method;
  uint64_t checksum;
  uint64_t packed_size;
  uint64_t size;
  uint64_t offset;

  bool is_plain_file() const { return !is_link && !name.ends_with('/') && !name.ends_with('\\'); }
};

/// False unless `packed` is a deflate stream that just fills `content`.
bool inflate_into(std::span<std::byte> content, std::string_view packed) {
  constexpr size_t kStep = size_t{1} << 20U;
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  int status = Z_OK;
  while (status == Z_OK) {
    check_interrupt();
    stream.avail_in = std::min<size_t>(kStep, packed.size() - stream.total_in);
    stream.avail_out = std::min<size_t>(kStep, content.size() - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return status == Z_STREAM_END && stream.total_out == content.size();
}

class Unzipper {
 public:
  Unzipper(Bytes file, const UnzipOptions& options) : file_(std::move(file)), options_(options) { find_directory(); }

  /// All limits are checked here, before anything is unpacked.
  std::vector<Entry> wanted_entries() const {
    std::vector<Entry> entries;
    uint64_t unpacked = 0;
    size_t count = 0;
    for (std::string_view rest = directory_; !rest.empty();) {
      limit_members(++count, options_.if_refused);
      Entry entry = take_entry(rest);
      if (!entry.is_plain_file() || (options_.wanted && !options_.wanted(entry.name))) continue;
      check(entry);
      // Members may overlap, so it is their sum that counts. That of the packed sizes bounds the time.
      unpacked += std::max(entry.size, entry.packed_size);
      limit_growth(file_.size(), unpacked, options_.if_refused);
      entries.push_back(std::move(entry));
    }
    return entries;
  }

  /// A copy even of a stored member, which need not be aligned.
  Bytes unpack(const Entry& entry) const {
    const uint64_t at = start_ + entry.offset;
    const std::string_view header = bytes_at(at, kMemberSize);
    require_intact(header.starts_with(kMemberMark));
    const std::string_view packed =
        bytes_at(at + kMemberSize + field(header, 26, 2) + field(header, 28, 2), entry.packed_size);
    Bytes content;
    if (entry.method == kStored) {
      content = Bytes::copy_of(packed);
    } else if (entry.size > 0) {
      std::vector<std::byte> storage(entry.size);
      require_intact(inflate_into(storage, packed));
      content = Bytes(std::move(storage));
    }
    require_intact(content.size() == entry.size &&
                   crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) == entry.checksum);
    return content;
  }

 private:
  void require_intact(bool intact) const { require(intact, "the archive is damaged; {}", options_.if_damaged); }

  std::string_view bytes_at(uint64_t at, uint64_t size) const {
    require_intact(file_.contains(at, size));
    return file_.text().substr(at, size);
  }

  std::string_view take(std::string_view& text, size_t size) const {
    require_intact(size <= text.size());
    return std::exchange(text, text.substr(size)).substr(0, size);
  }

  void find_directory() {
    const std::optional<size_t> found = find_end(file_.text());
    require_intact(found.has_value());
    size_t end = *found;
    uint64_t size = field(bytes_at(end, kEndSize), 12, 4);
    uint64_t offset = field(bytes_at(end, kEndSize), 16, 4);
    if (end >= kZip64LocatorSize && bytes_at(end - kZip64LocatorSize, 4) == kZip64LocatorMark) {
      end -= std::min(end, kZip64LocatorSize + kZip64EndSize);
      const std::string_view record = bytes_at(end, kZip64EndSize);
      require_intact(record.starts_with(kZip64EndMark));
      size = field(record, 40, 8);
      offset = field(record, 48, 8);
    }
    require_intact(size <= end && offset <= end - size);
    directory_ = bytes_at(end - size, size);
    start_ = end - size - offset;
  }

  Entry take_entry(std::string_view& directory) const {
    constexpr uint64_t kUnix = 3;
    constexpr uint64_t kZip64Extra = 1;
    const std::string_view record = take(directory, kEntrySize);
    require_intact(record.starts_with(kEntryMark));
    Entry entry{.name = std::string(take(directory, field(record, 28, 2))),
                .is_link = field(record, 5, 1) == kUnix && S_ISLNK(field(record, 40, 2)),
                .is_encrypted = (field(record, 8, 2) & 1U) != 0,
                .method = field(record, 10, 2),
                .checksum = field(record, 16, 4),
                .packed_size = field(record, 20, 4),
                .size = field(record, 24, 4),
                .offset = field(record, 42, 4)};
    for (std::string_view extras = take(directory, field(record, 30, 2)); extras.size() >= 4;) {
      const std::string_view heading = take(extras, 4);
      std::string_view data = take(extras, std::min<size_t>(field(heading, 2, 2), extras.size()));
      if (field(heading, 0, 2) != kZip64Extra) continue;
      for (uint64_t* number : {&entry.size, &entry.packed_size, &entry.offset}) {
        if (*number == UINT32_MAX) *number = field(take(data, 8), 0, 8);
      }
    }
    take(directory, field(record, 32, 2));
    return entry;
  }

  void check(const Entry& entry) const {
    constexpr uint64_t kDeflatesBestRatio = 1032;
    const auto refuse = [&](std::string_view why) {
      fail("{} is {}; {}", quote(entry.name), why, options_.if_refused);
    };
    if (entry.is_encrypted) refuse("encrypted");
    if (entry.method != kStored && entry.method != Z_DEFLATED) refuse("compressed by another method than deflate");
    if (entry.size > options_.most_member_bytes) refuse(fmt::format("over {} bytes long", options_.most_member_bytes));
    require_intact(file_.contains(entry.offset, entry.packed_size) &&
                   entry.size / kDeflatesBestRatio <= entry.packed_size);
  }

  Bytes file_;
  const UnzipOptions& options_;
  std::string_view directory_;
  size_t start_ = 0;  ///< Where the offsets count from, if other data comes first.
};

}  // namespace

bool starts_as_zip(const Bytes& file) {
  std::string_view text = file.text();
  // MediaPipe's .task bundles start with two bytes of padding.
  if (text.starts_with(std::string_view("\0\0", 2))) text.remove_prefix(2);
  return text.starts_with(kMemberMark) || text.starts_with(kEndMark);
}

bool ends_with_zip(const Bytes& file) { return find_end(file.text()).has_value(); }

std::vector<Member> unzip(const Bytes& file, const UnzipOptions& options) {
  const Unzipper unzipper(file, options);
  std::vector<Member> members;
  for (const Entry& entry : unzipper.wanted_entries()) members.push_back({entry.name, unzipper.unpack(entry)});
  return members;
}

}  // namespace kiln::archive
