#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/bytes.h"

namespace kiln::tflite {

/// A custom operator's options in the form of a FlexBuffer map of numbers. As with `Options`, every access is checked,
/// and a key that nobody took is refused instead of ignored.
class FlexOptions {
 public:
  /// Throws if the bytes are not a sound map.
  explicit FlexOptions(const Bytes& bytes);

  /// Without `absent`, the key must be there.
  double real(const std::string& key, std::optional<double> absent = {});
  /// A whole number from `low` up to what int32 holds.
  int64_t integer(const std::string& key, int64_t low, std::optional<double> absent = {});

  /// Throws Unsupported for a key that is left, unless it starts with an underscore: those are notes to the converter.
  void require_all_read() const;

 private:
  std::map<std::string, std::optional<double>> unread_;  // Without a value where it is not a number.
};

}  // namespace kiln::tflite
