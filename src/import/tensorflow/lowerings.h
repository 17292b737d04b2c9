// The table of plain operators: those from tensors to tensors, with no handles, functions or effects.
#pragma once

#include <span>

#include "import/tensorflow/operation.h"

namespace kiln::tensorflow {

/// What a lowering expects of its operands' element types.
enum class Takes : uint8_t {
  /// Real numbers. Operands of float16 and bfloat16 arrive as float32, and float32 results are then narrowed again.
  numbers,
  /// Real elements of any type, as they are.
  elements,
  /// Real or complex elements, as they are.
  anything,
  /// Numbers, of which some are complex.
  complex,
};

constexpr size_t kAnyNumber = SIZE_MAX;

struct Lowering {
  std::string_view name;
  size_t input_count;
  void (*lower)(Operation&);
  Takes takes = Takes::numbers;
};

using Lowerings = std::span<const Lowering>;

/// The rows of all families. An operator may have a second row, for complex operands.
const std::vector<Lowering>& all_lowerings();

bool has_lowering(std::string_view op);

/// Emits a node's results, with the builder's provenance. Throws Unsupported, with a reason and a remedy, for an
/// operator that has no lowering. Messages do not name the node.
Operands lower_operation(const Builder& builder, const NodeDef& node, Operands operands);

/// Throws what `lower_operation` does for an operator that has no lowering.
[[noreturn]] void refuse_operation(std::string_view op);

// What can be told of a node without lowering it. These know the refused operators too, where they can.

/// Which of the node's results a function body means by `node:result:position`. Empty if it has no such result.
std::optional<int64_t> result_index(const NodeDef& node, std::string_view result, int64_t position);

/// The element type of a result, from the attributes and their defaults.
std::optional<DataType> result_type(const NodeDef& node, int64_t index);

/// The rank that the node requires of an input, such as 4 for a convolution's image.
std::optional<int64_t> required_rank(const NodeDef& node, int64_t input);

/// Whether each element of the result follows from the same element of the broadcast inputs.
bool is_elementwise(std::string_view op);

/// Whether the first result has the rank of that input, if any other inputs have no higher one.
bool keeps_rank(const NodeDef& node, int64_t input);

}  // namespace kiln::tensorflow
