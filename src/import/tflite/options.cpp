#include "import/tflite/options.h"

#include <flatbuffers/flatbuffers.h>

#include "ir/tensor.h"

namespace kiln::tflite {
namespace {

constexpr const char* kOutsideFile =
    "an option points outside the file; the model is damaged, so export or download it again";

const flatbuffers::Table& as_table(const void* table) { return *static_cast<const flatbuffers::Table*>(table); }

}  // namespace

const std::byte* Options::find(int slot, size_t size) {
  read_.insert(slot);
  if (table_ == nullptr) return nullptr;
  const size_t offset = as_table(table_).GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(slot));
  if (offset == 0) return nullptr;
  const size_t position = static_cast<const std::byte*>(table_) - file_.data() + offset;
  if (!file_.contains(position, size)) throw Error(kOutsideFile);
  return file_.data() + position;
}

Bytes Options::vector(int slot, size_t element_size) {
  const std::byte* field = find(slot, sizeof(uint32_t));
  if (field == nullptr) return {};
  const size_t position = field - file_.data() + read_integer(DType::u32, field);
  if (!file_.contains(position, sizeof(uint32_t))) throw Error(kOutsideFile);
  const size_t size = read_integer(DType::u32, file_.data() + position) * element_size;
  if (!file_.contains(position + sizeof(uint32_t), size)) throw Error(kOutsideFile);
  return file_.slice(position + sizeof(uint32_t), size);
}

Ints Options::integers(int slot) {
  const Bytes bytes = vector(slot, sizeof(int32_t));
  return Tensor(DType::i32, {static_cast<int64_t>(bytes.size() / sizeof(int32_t))}, bytes).integers();
}

Ints Options::long_integers(int slot) {
  const Bytes bytes = vector(slot, sizeof(int64_t));
  return Tensor(DType::i64, {static_cast<int64_t>(bytes.size() / sizeof(int64_t))}, bytes).integers();
}

std::vector<int> Options::present_slots() const {
  std::vector<int> slots;
  if (table_ == nullptr) return slots;
  const int vtable_size = flatbuffers::ReadScalar<flatbuffers::voffset_t>(as_table(table_).GetVTable());
  for (int slot = 0; slot < vtable_size / 2 - 2; ++slot) {
    if (as_table(table_).CheckField(flatbuffers::FieldIndexToOffset(slot))) slots.push_back(slot);
  }
  return slots;
}

bool Options::empty() const { return present_slots().empty(); }

void Options::require_all_read() const {
  for (const int slot : present_slots()) {
    if (read_.contains(slot)) continue;
    unsupported(
        "it sets option slot {}, which this release does not know; upgrade Tensorkiln, or export the "
        "model with an older converter",
        slot);
  }
}

}  // namespace kiln::tflite
