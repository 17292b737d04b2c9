#include "tosa/flatbuffer/attribute_table.h"

#include <algorithm>
#include <cstring>

#include "tosa/flatbuffer/encoding.h"

namespace kiln::tosa {
namespace {

constexpr size_t kLongestList = 256;

/// A table whose fields the file's verifier has not seen, so that every read checks its bounds.
class Table {
 public:
  Table(Bytes file, size_t position) : file_(std::move(file)), position_(position) {
    if (position == 0) return;
    directory_ = position - static_cast<size_t>(read<int32_t>(position));
    slot_count_ = std::max<size_t>(read<uint16_t>(directory_) / 2, 2) - 2;
  }

  size_t slot_count() const { return slot_count_; }
  bool has(size_t slot) const { return offset_of(slot) != 0; }

  template <class T>
  T number(size_t slot) const {
    return has(slot) ? read<T>(position_ + offset_of(slot)) : T{};
  }

  Bytes vector(size_t slot, size_t element_size = 1) const {
    if (!has(slot)) return {};
    const size_t start = position_ + offset_of(slot) + number<uint32_t>(slot);
    return bytes(start + sizeof(uint32_t), read<uint32_t>(start) * element_size);
  }

  Ints list(size_t slot) const {
    const Bytes stored = vector(slot, sizeof(int32_t));
    const size_t count = stored.size() / sizeof(int32_t);
    require(count <= kLongestList, "one of its attributes has {} entries", count);
    return Tensor(DType::i32, {static_cast<int64_t>(count)}, stored).integers();
  }

  /// Enumerators start at 1, since a slot that is left out reads as 0.
  template <class Enum>
  Enum enumerator(size_t slot, Enum last, std::string_view name) const {
    const auto value = number<uint32_t>(slot);
    require(value != 0, "it has no {}", name);
    if (value > static_cast<uint32_t>(last)) unsupported("its {} is number {}, which TOSA 1.0 lacks", name, value);
    return static_cast<Enum>(value);
  }

 private:
  Bytes bytes(size_t position, size_t count) const {
    require(file_.contains(position, count), "its attributes lie outside the file");
    return file_.slice(position, count);
  }

  template <class T>
  T read(size_t position) const {
    T value{};
    std::memcpy(&value, bytes(position, sizeof(T)).data(), sizeof(T));
    return value;
  }

  size_t offset_of(size_t slot) const { return slot < slot_count_ ? read<uint16_t>(directory_ + 4 + 2 * slot) : 0; }

  Bytes file_;
  size_t position_;
  size_t directory_ = 0;
  size_t slot_count_ = 0;
};

void read_slot(const Table& table, size_t index, Slot slot, Element element, AttributeTable& result) {
  Attributes& to = result.attributes;
  switch (slot) {
    case Slot::axis: to.axis = table.number<int32_t>(index); break;
    case Slot::nan_mode:
      // Writers leave it out for integers.
      if (table.number<uint32_t>(index) != 0) to.nan_mode = table.enumerator(index, NanMode::ignore, "nan_mode");
      break;
    case Slot::acc_type: to.acc_type = table.enumerator(index, Element::fp8e5m2, "acc_type"); break;
    case Slot::mode: to.mode = table.enumerator(index, ResizeMode::bilinear, "mode"); break;
    case Slot::rounding_mode:
      to.rounding_mode = table.enumerator(index, RoundingMode::double_round, "rounding_mode");
      break;
    case Slot::min_val: to.min_val = unpack_number(element, table.vector(index)); break;
    case Slot::max_val: to.max_val = unpack_number(element, table.vector(index)); break;
    case Slot::name: to.name = table.vector(index).text(); break;
    case Slot::domain: to.domain = table.vector(index).text(); break;
    case Slot::implementation: to.implementation = table.vector(index).text(); break;
    case Slot::first_region:
    case Slot::second_region: result.region_names.emplace_back(table.vector(index).text()); break;
    default:
      if (const auto list = list_in(slot)) to.*list = table.list(index);
      if (const auto flag = flag_in(slot)) to.*flag = table.number<uint8_t>(index) != 0;
  }
}

}  // namespace

AttributeTable read_attribute_table(const Bytes& file, size_t position, Opcode opcode, Element element) {
  const Table table(file, position);
  const std::vector<Slot> slots = slots_of(opcode);
  for (size_t index = slots.size(); index < table.slot_count(); ++index) {
    if (table.has(index)) unsupported("it has an attribute in slot {}, which TOSA 1.0 lacks", index);
  }
  AttributeTable result;
  for (size_t index = 0; index < slots.size(); ++index) read_slot(table, index, slots[index], element, result);
  return result;
}

}  // namespace kiln::tosa
