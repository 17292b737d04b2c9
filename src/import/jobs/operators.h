// The operators that jobs can name.
#pragma once

#include "import/jobs/call.h"

namespace kiln::jobs {

/// The types that an operator's first operand may have, and how the other tensors' follow from it.
enum class Typing : uint8_t {
  floats,
  numbers,
  moved,       ///< Any type, which is not widened.
  normalized,  ///< Floats. Beside 16-bit ones, the other tensors may be float32.
  convolved,   ///< The same, or int8 with an int32 bias and result.
  multiplied,  ///< The same, or int32.
  converted,   ///< Any type to any other.
};

constexpr size_t kVariadic = SIZE_MAX;

struct Operator {
  std::string_view types;    ///< Its names, between spaces.
  std::string_view pattern;  ///< What clients fuse by.
  Typing typing;
  size_t most_operands;
  std::string_view attributes;  ///< Between spaces, and each as `Call` takes it.
  /// Sees 16-bit floats as float32. Gives the results in their logical order.
  Values (*lower)(const Call&);
  bool takes_axes = false;  ///< A second operand is a constant that stands for the first attribute.
};

/// Throws Unsupported for a name that none has.
const Operator& find_operator(std::string_view type);

std::vector<DType> first_operand_types(Typing typing);

/// Copies the function in the entry's file, whose inputs are the operands and then the attributes.
Values lower_user_operator(Builder& b, const Entry& entry, std::vector<std::optional<Value>> operands,
                           const Warn& warn);

}  // namespace kiln::jobs
