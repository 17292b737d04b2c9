#include "mutators.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);  // NOLINT(*-identifier-naming)

namespace kiln::fuzz {
namespace {

int64_t awkward_number(Random& random) {
  constexpr std::array<int64_t, 12> kExtremes = {255,       65536,      1 << 20,    1 << 28,          INT32_MAX,
                                                 INT32_MIN, -(1 << 20), UINT32_MAX, int64_t{1} << 40, INT64_MAX,
                                                 INT64_MIN, 4097};
  return random() % 4 == 0 ? kExtremes[random() % kExtremes.size()] : static_cast<int64_t>(random() % 12) - 3;
}

std::string varint(uint64_t value) {
  std::string text;
  for (; value >= 0x80; value >>= 7U) text += static_cast<char>(value | 0x80U);
  return text + static_cast<char>(value);
}

std::optional<uint64_t> take_varint(std::string_view& text) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !text.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(text.front());
    text.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

struct Field {
  uint64_t key;
  std::string payload;

  bool is_number() const { return (key & 7U) == 0; }
  bool has_length() const { return (key & 7U) == 2; }
};

/// Empty if the text is no message.
std::vector<Field> split_message(std::string_view text) {
  std::vector<Field> fields;
  while (!text.empty()) {
    const uint64_t key = take_varint(text).value_or(0);
    const uint64_t form = key & 7U;
    if (key < 8 || (form > 2 && form != 5)) return {};
    const std::optional<uint64_t> number = form % 2 == 0 ? take_varint(text) : (form == 1 ? 8 : 4);
    if (!number || (form != 0 && *number > text.size())) return {};
    fields.push_back({key, form == 0 ? varint(*number) : std::string(text.substr(0, *number))});
    text.remove_prefix(form == 0 ? 0 : *number);
  }
  return fields;
}

std::string mutate_message(const std::string& text, Random& random) {
  std::vector<Field> fields = split_message(text);
  if (fields.empty()) return random() % 2 == 0 ? mutate_in_place(text, random) : mutate_bytes(text, random);
  const auto chosen = fields.begin() + static_cast<ptrdiff_t>(random() % fields.size());
  const Field other = fields[random() % fields.size()];
  switch (random() % 24) {
    case 0: fields.erase(chosen); break;
    case 1: fields.insert(chosen, other); break;
    case 2: fields.insert(chosen, {(1 + random() % 20) << 3U, varint(awkward_number(random))}); break;
    default:
      chosen->payload = chosen->is_number()    ? varint(awkward_number(random))
                        : chosen->has_length() ? mutate_message(chosen->payload, random)
                                               : mutate_in_place(chosen->payload, random);
  }
  std::string result;
  for (const Field& field : fields)
    result += varint(field.key) + (field.has_length() ? varint(field.payload.size()) : "") + field.payload;
  return result;
}

}  // namespace

std::string mutate_bytes(const std::string& input, Random& /*random*/) {
  std::string result = input + std::string(64, '\0');
  result.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(result.data()), input.size(), result.size()));
  return result;
}

std::string mutate_in_place(const std::string& input, Random& random) {
  const size_t width = std::array{1, 4, 4, 8}[random() % 4];
  if (input.size() < width) return input;
  std::string result = input;
  const auto place = [&] { return random() % (input.size() / width) * width; };
  const int64_t number = awkward_number(random);
  std::memcpy(&result[place()], random() % 4 == 0 ? static_cast<const void*>(&input[place()]) : &number, width);
  return result;
}

std::string mutate_protobuf(const std::string& input, Random& random) {
  return split_message(input).empty() ? mutate_text(input, random) : mutate_message(input, random);
}

std::string mutate_text(const std::string& input, Random& random) {
  const auto is_letter = [](uint8_t c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  std::vector<std::string_view> words;
  for (auto start = input.begin(); (start = std::find_if(start, input.end(), is_letter)) != input.end();) {
    const auto end = std::find_if_not(start, input.end(), is_letter);
    words.emplace_back(std::exchange(start, end), end);
  }
  if (words.empty()) return mutate_bytes(input, random);
  const std::string_view word = words[random() % words.size()];
  const bool is_number = std::isdigit(static_cast<uint8_t>(word.back())) != 0 && random() % 4 != 0;
  const std::string other(is_number ? std::to_string(awkward_number(random)) : words[random() % words.size()]);
  return std::string(input).replace(word.data() - input.data(), word.size(), other);
}

}  // namespace kiln::fuzz
