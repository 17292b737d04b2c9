// A FlexBuffer is read from its end, and its offsets point backwards. The library's own verifier lets a key without
// an end pass, so this one flat map is read here.
#include "import/tflite/flex_options.h"

#include <bit>
#include <cmath>

#include "ir/element.h"
#include "support/error.h"
#include "support/text.h"

namespace kiln::tflite {
namespace {

enum class FlexType : uint8_t { null = 0, integer = 1, natural = 2, real = 3, map = 9, boolean = 26 };

constexpr size_t kLongestKey = 256;

void require_sound(bool condition) { require(condition, "its options are not a sound FlexBuffer map"); }

/// Positions are unsigned, so one that falls before the start is far beyond the end.
class Reader {
 public:
  explicit Reader(const Bytes& bytes) : bytes_(bytes) {}

  uint64_t natural(uint64_t at, uint64_t width) const {
    constexpr DType kTypes[] = {DType::u8, DType::u16, DType::u32, DType::u64};
    const std::byte* field = find(at, width);
    return read_integer(kTypes[std::countr_zero(width)], field);
  }

  uint64_t follow(uint64_t at, uint64_t width) const { return at - natural(at, width); }

  /// A type's byte also holds the width of what its value points to.
  FlexType type(uint64_t at) const { return static_cast<FlexType>(natural(at, 1) >> 2U); }
  uint64_t target_width(uint64_t at) const { return uint64_t{1} << (natural(at, 1) & 3U); }

  std::optional<double> number(FlexType type, uint64_t at, uint64_t width) const {
    constexpr DType kSignedTypes[] = {DType::i8, DType::i16, DType::i32, DType::i64};
    const std::byte* field = find(at, width);
    switch (type) {
      case FlexType::integer: return read_real(kSignedTypes[std::countr_zero(width)], field);
      case FlexType::natural:
      case FlexType::boolean: return static_cast<double>(natural(at, width));
      case FlexType::real: require_sound(width >= 4); return read_real(width == 4 ? DType::f32 : DType::f64, field);
      default: return std::nullopt;
    }
  }

  std::string key(uint64_t at) const {
    require_sound(at < bytes_.size());
    const std::string_view text = bytes_.text().substr(at, kLongestKey);
    const size_t end = text.find('\0');
    require_sound(end != std::string_view::npos);
    return std::string(text.substr(0, end));
  }

 private:
  const std::byte* find(uint64_t at, uint64_t width) const {
    require_sound(std::has_single_bit(width) && width <= sizeof(uint64_t) && bytes_.contains(at, width));
    return bytes_.data() + at;
  }

  const Bytes& bytes_;
};

}  // namespace

FlexOptions::FlexOptions(const Bytes& bytes) {
  const Reader in(bytes);
  const uint64_t root_width = in.natural(bytes.size() - 1, 1);
  const uint64_t root_type = bytes.size() - 2;
  require_sound(in.type(root_type) == FlexType::map);
  const uint64_t width = in.target_width(root_type);
  // Before the values stand the keys' offset, the keys' width and the count. After them stand their types.
  const uint64_t values = in.follow(root_type - root_width, root_width);
  const uint64_t keys = in.follow(values - 3 * width, width);
  const uint64_t key_width = in.natural(values - 2 * width, width);
  const uint64_t count = in.natural(values - width, width);
  require_sound(count <= bytes.size());
  for (uint64_t i = 0; i < count; ++i) {
    const FlexType type = in.type(values + count * width + i);
    if (type == FlexType::null) continue;
    const std::string key = in.key(in.follow(keys + i * key_width, key_width));
    require_sound(unread_.emplace(key, in.number(type, values + i * width, width)).second);
  }
}

double FlexOptions::real(const std::string& key, std::optional<double> absent) {
  const auto entry = unread_.extract(key);
  const std::optional<double> value = entry.empty() ? absent : entry.mapped();
  require(value && !std::isnan(*value), "its option {} is {}", key, entry.empty() ? "missing" : "not a number");
  return *value;
}

int64_t FlexOptions::integer(const std::string& key, int64_t low, std::optional<double> absent) {
  const double value = real(key, absent);
  require(value >= static_cast<double>(low) && value <= INT32_MAX && value == std::floor(value),
          "its option {} must be a whole number from {} to {}, not {}", key, low, INT32_MAX, value);
  return static_cast<int64_t>(value);
}

void FlexOptions::require_all_read() const {
  for (const auto& [key, value] : unread_) {
    if (!key.starts_with('_')) unsupported("its option {} is not known; export the model without it", quote(key));
  }
}

}  // namespace kiln::tflite
