#include "import/tensorflow/checkpoint.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "import/common/foreign_files.h"
#include "import/common/side_files.h"
#include "import/common/wire.h"
#include "import/tensorflow/decode.h"
#include "import/tensorflow/field_numbers.h"
#include "import/tensorflow/sorted_table.h"
#include "support/text.h"

namespace kiln::tensorflow {
namespace {

constexpr int64_t kWholeAxis = -1;

/// A box within a tensor.
struct Slice {
  Ints starts{};
  Ints lengths{};

  bool operator==(const Slice&) const = default;
};

void require_sound(bool condition) { require(condition, "the checkpoint's index is damaged; export the model again"); }

Bytes read_part(const Path& path) {
  std::error_code absent;
  require(std::filesystem::is_regular_file(path, absent),
          "the model's variables are missing: there is no file {}; copy the whole model, with its variables",
          path.string());
  Bytes content = read_file(path);
  SideFileLog::note(path, content);
  in_context([&] { return path.string(); }, [&] { refuse_lfs_pointer(content); });
  return content;
}

/// Replaces kWholeAxis, and checks that the slice lies within the tensor.
Slice resolved(Slice slice, const Ints& extents) {
  require_sound(slice.starts.size() == extents.size());
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    int64_t& length = slice.lengths[axis];
    if (length == kWholeAxis) length = extents[axis];
    require_sound(slice.starts[axis] >= 0 && length >= 0 && length <= extents[axis] - slice.starts[axis]);
  }
  return slice;
}

Slice parse_slice(const std::string& part, const Ints& extents) {
  const std::vector<std::string> words = split(part, " ");
  if (words.empty()) return {Ints(extents.size(), 0), extents};
  Slice slice;
  for (const std::string& axis : split(words.back(), ":")) {
    const std::vector<std::string> numbers = split(axis == "-" ? "0,-1" : axis, ",");
    require(numbers.size() == 2, "the slice {} is malformed; export the model again", quote(part));
    slice.starts.push_back(parse_integer(numbers[0]).value_or(-1));
    slice.lengths.push_back(parse_integer(numbers[1]).value_or(-2));
  }
  return resolved(slice, extents);
}

Slice decode_slice(const Bytes& message) {
  Slice slice;
  for (const Bytes& extent : repeated_field(message, fields::slice::extents)) {
    slice.starts.push_back(integer_field(extent, fields::slice_extent::start));
    slice.lengths.push_back(kWholeAxis);
    for (Fields field(extent); field.next();) {
      if (field.number() == fields::slice_extent::length) slice.lengths.back() = field.integer();
    }
  }
  return slice;
}

/// A signed number whose bytes sort as it does: 7 bits a byte, big-endian, under a header of one flipped bit a byte.
void append_ordered(std::string& key, int64_t value) {
  const int size = std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value)) / 7 + 1;
  for (int i = 0; i < size; ++i) {
    const uint32_t header = 0xff00U >> std::clamp(size - 8 * i, 0, 8);
    key += static_cast<char>((value >> std::min(8 * (size - 1 - i), 63)) ^ header);
  }
}

/// Where the index keeps one slice of a partitioned variable.
std::string slice_key(const std::string& name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char symbol : name) {
    key += symbol;
    if (symbol == '\0' || symbol == '\xff') key += static_cast<char>(~symbol);
  }
  key += {'\0', '\1'};
  key += slice.starts.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(slice.starts.size())};
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    append_ordered(key, slice.starts[axis]);
    append_ordered(key, slice.lengths[axis]);
  }
  return key;
}

Slice intersection(const Slice& a, const Slice& b) {
  Slice both;
  for (size_t axis = 0; axis < a.starts.size(); ++axis) {
    const int64_t end = std::min(a.starts[axis] + a.lengths[axis], b.starts[axis] + b.lengths[axis]);
    both.starts.push_back(std::max(a.starts[axis], b.starts[axis]));
    both.lengths.push_back(std::max<int64_t>(end - both.starts.back(), 0));
  }
  return both;
}

struct Piece {
  Slice slice;
  Bytes elements;
};

Bytes assemble(const std::vector<Piece>& pieces, const Slice& wanted, int64_t element_size) {
  int64_t covered = 0;
  for (const Piece& piece : pieces) {
    if (piece.slice == wanted) return piece.elements;
    covered = checked_add(covered, product(intersection(piece.slice, wanted).lengths));
  }
  require(covered == product(wanted.lengths), "the checkpoint holds only a part of it; export the model again");
  std::vector<std::byte> result(covered * element_size);
  const Ints result_strides = dense_strides(wanted.lengths);
  for (const Piece& piece : pieces) {
    const Slice both = intersection(piece.slice, wanted);
    if (product(both.lengths) == 0) continue;
    const Ints strides = dense_strides(piece.slice.lengths);
    const int64_t from = dot(both.starts, strides) - dot(piece.slice.starts, strides);
    const int64_t to = dot(both.starts, result_strides) - dot(wanted.starts, result_strides);
    for_each_index(both.lengths, [&](const Ints& index) {
      std::memcpy(&result[(to + dot(index, result_strides)) * element_size],
                  piece.elements.data() + (from + dot(index, strides)) * element_size, element_size);
    });
  }
  return Bytes(std::move(result));
}

}  // namespace

Checkpoint::Checkpoint(Path prefix) : prefix_(std::move(prefix)) {
  const Path index = prefix_.string() + ".index";
  const Bytes content = read_part(index);
  in_context([&] { return index.string(); },
             [&] {
               entries_ = read_sorted_table(content);
               require_sound(entries_.contains(""));
               shard_count_ = integer_field(entries_[""], fields::bundle_header::shard_count);
               if (integer_field(entries_[""], fields::bundle_header::endianness) != 0) {
                 unsupported("the checkpoint is big-endian; save it again on a little-endian machine");
               }
             });
}

const Bytes& Checkpoint::find(const std::string& key) const {
  const auto found = entries_.find(key);
  require(found != entries_.end(), "{}.index lacks it, and so belongs to another model; export the model again",
          prefix_.string());
  return found->second;
}

Bytes Checkpoint::stored_elements(const Bytes& entry, int64_t size) {
  namespace number = fields::bundle_entry;
  const int64_t shard = integer_field(entry, number::shard);
  const int64_t offset = integer_field(entry, number::offset);
  require_sound(shard >= 0 && shard < shard_count_ && integer_field(entry, number::size) == size);
  const std::string path = fmt::format("{}.data-{:05}-of-{:05}", prefix_.string(), shard, shard_count_);
  if (!shards_.contains(shard)) shards_[shard] = read_part(path);
  require(shards_[shard].contains(offset, size), "{} is cut short; download or export the model again", path);

  Bytes elements = shards_[shard].slice(offset, size);
  uint32_t checksum = 0;
  for (Fields field(entry); field.next();) {
    if (field.number() == number::crc) checksum = field.fixed32();
  }
  require(masked_crc32c(elements.text()) == checksum,
          "its checksum fails, so {} is damaged; download or export the model again", path);
  return elements;
}

TensorValue Checkpoint::read(const std::string& key, const std::string& part) {
  namespace number = fields::bundle_entry;
  const Bytes& entry = find(key);
  const DataType type = decode_type(integer_field(entry, number::dtype));
  const Ints extents = decode_shape(bytes_field(entry, number::shape)).extents;
  const Slice whole = resolved({Ints(extents.size(), 0), extents}, extents);
  const Slice wanted = parse_slice(part, extents);
  const std::optional<DType> storage = storage_of(type);
  if (!storage) return {type, wanted.lengths};

  const int64_t element_size = size_of(*storage) * (is_complex(type) ? 2 : 1);
  if (checked_mul(product(extents), element_size) == 0) return {type, wanted.lengths};
  std::vector<Piece> pieces;
  const auto add_piece = [&](const Slice& slice, const Bytes& stored) {
    if (product(intersection(slice, wanted).lengths) == 0) return;
    pieces.push_back({slice, stored_elements(stored, product(slice.lengths) * element_size)});
  };
  const std::vector<Bytes> slices = repeated_field(entry, number::slices);
  if (slices.empty()) add_piece(whole, entry);
  for (const Bytes& encoded : slices) {
    const Slice slice = decode_slice(encoded);
    add_piece(resolved(slice, extents), find(slice_key(key, slice)));
  }
  // Slices that share their bytes could add up to any size.
  size_t available = 0;
  for (const auto& [shard, content] : shards_) available += content.size();
  require_sound(pieces.size() < 2 || std::cmp_less_equal(product(wanted.lengths) * element_size, available));
  return {type, wanted.lengths, assemble(pieces, wanted, element_size)};
}

}  // namespace kiln::tensorflow
