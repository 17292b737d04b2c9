#pragma once

#include <cstring>
#include <set>

#include "support/bytes.h"
#include "support/integers.h"

namespace kiln::tflite {

/// A FlatBuffer table of unknown type, read slot by slot with every access checked against the file. It
/// remembers what was read, so that an option which nobody looked at is refused instead of ignored.
class Options {
 public:
  Options() = default;
  /// `table` points into `file`, and its vtable has been verified. It may be null.
  Options(Bytes file, const void* table) : file_(std::move(file)), table_(table) {}

  template <class T>
  T scalar(int slot, T absent = {}) {
    const std::byte* field = find(slot, sizeof(T));
    if (field != nullptr) std::memcpy(&absent, field, sizeof(T));
    return absent;
  }

  int64_t integer(int slot, int32_t absent = 0) { return scalar<int32_t>(slot, absent); }
  int64_t choice(int slot) { return scalar<int8_t>(slot); }
  bool flag(int slot, bool absent = false) { return scalar<uint8_t>(slot, absent ? 1 : 0) != 0; }
  double real(int slot) { return scalar<float>(slot); }

  /// The elements of a vector or string; empty if it is absent.
  Bytes vector(int slot, size_t element_size);
  Ints integers(int slot);
  /// For a vector of int64.
  Ints long_integers(int slot);

  /// For a slot that cannot change the answer.
  void skip(int slot) { read_.insert(slot); }

  /// Throws Unsupported if a slot is set and has not been read.
  void require_all_read() const;
  bool empty() const;

 private:
  const std::byte* find(int slot, size_t size);
  std::vector<int> present_slots() const;

  Bytes file_;
  const void* table_ = nullptr;
  std::set<int> read_;
};

}  // namespace kiln::tflite
