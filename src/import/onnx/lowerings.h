// The table of plain operators: those from tensors to tensors, with no subgraphs, sequences or optionals.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "import/onnx/operation.h"

namespace kiln::onnx {

/// What a lowering expects of its operands' element types.
enum class Takes : uint8_t {
  /// Operands of float16 and bfloat16 arrive as float32, and float32 results are then narrowed again.
  numbers,
  /// Elements of any type, as they are.
  elements,
};

constexpr size_t kAnyNumber = SIZE_MAX;
constexpr std::string_view kMicrosoft = "com.microsoft";

/// One operator in all its versions: the function asks `Operation::opset` where they differ.
struct Lowering {
  std::string_view name;
  size_t fewest_inputs;
  size_t most_inputs;
  void (*lower)(Operation&);
  Takes takes = Takes::numbers;
  std::string_view domain{};
};
using Lowerings = std::span<const Lowering>;

/// The rows of all families, by domain and name.
const std::vector<Lowering>& all_lowerings();
/// Null if there is none.
const Lowering* find_lowering(std::string_view domain, std::string_view op);

void check_input_count(size_t count, size_t fewest, size_t most);

/// Emits a node's results, with the builder's provenance. Messages do not name the node.
Slots lower_operation(const Builder& builder, const Lowering& lowering, const NodeProto& node, Setting setting,
                      Slots inputs);

}  // namespace kiln::onnx
