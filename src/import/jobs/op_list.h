// The operators of a compile job, as plain data.
#pragma once

#include <optional>

#include "ir/type.h"
#include "support/files.h"

namespace kiln::jobs {

enum class Layout : uint8_t { unstated, nchw, nhwc };

struct Descriptor {
  std::string name{};
  /// An operand's place among the formal ones, which those of a variadic one share; or a result's index.
  size_t slot = 0;
  bool is_omitted = false;
  bool is_exported = false;  ///< The kernel returns this result even if a later operator reads it.
  DType dtype = DType::f32;
  std::optional<Ints> shape{};                        ///< As stored, with -1 for open axes. None if the rank is open.
  std::vector<std::pair<int64_t, int64_t>> ranges{};  ///< The lowest and highest extent of each axis.
  /// The two differ only for four axes. Attributes count axes in the logical order.
  Layout stored = Layout::unstated;
  Layout logical = Layout::unstated;
  std::optional<Ints> constant{};
};

struct Attribute {
  std::string name;  ///< Empty if only its position is known.
  size_t position;
  std::optional<std::string> text{};
  std::vector<double> numbers{};  ///< Booleans too.
};

struct Entry {
  std::string type;
  std::string name{};
  std::string function{};
  Path file{};  ///< Of a user-written operator; else empty.
  std::vector<Descriptor> inputs{};
  std::vector<Descriptor> outputs{};
  std::vector<Attribute> attributes{};
};

struct OpList {
  std::vector<Descriptor> data;  ///< What enters a fused kernel. A single operator has its own inputs instead.
  std::vector<Entry> entries;
  bool asks_dynamic = false;
  bool is_fuzzy = false;
};

}  // namespace kiln::jobs
