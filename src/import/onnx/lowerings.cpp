#include "import/onnx/lowerings.h"

#include <algorithm>

#include "import/onnx/model.h"
#include "support/text.h"

namespace kiln::onnx {
namespace {

bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// As in ONNX Runtime, a result is not rounded on its way from one operator to the next, unless a Cast says so.
Value as_float32(Builder& b, Value half) {
  const Node* narrowing = b.graph().producer(half, Op::cast);
  const Node* source = narrowing != nullptr ? b.graph().producer(narrowing->inputs[0]) : nullptr;
  const bool is_implied = source != nullptr && source->provenance == narrowing->provenance;
  return b.cast(is_implied ? narrowing->inputs[0] : half, DType::f32);
}

/// Casts half floats to float32. Gives the type of the first float operand, which is that of the results.
DType widen(Builder& b, Slots& inputs) {
  std::optional<DType> first;
  for (std::optional<Value>& input : inputs) {
    if (!input || !is_float(b.dtype(*input))) continue;
    if (!first) first = b.dtype(*input);
    if (is_half(b.dtype(*input))) input = as_float32(b, *input);
  }
  return first.value_or(DType::f32);
}

}  // namespace

void check_input_count(size_t count, size_t fewest, size_t most) {
  require(count >= fewest, "it has {}, but takes at least {}; export the model again", counted(count, "input"), fewest);
  require(count <= most, "it has {}, but takes at most {}; export the model again", counted(count, "input"), most);
}

Slots lower_operation(const Builder& builder, const Lowering& lowering, const NodeProto& node, Setting setting,
                      Slots inputs) {
  Builder b = builder;
  const DType result_type = lowering.takes == Takes::numbers ? widen(b, inputs) : DType::f32;
  Operation op(b, node, setting, std::move(inputs));
  check_input_count(op.input_count(), lowering.fewest_inputs, lowering.most_inputs);
  lowering.lower(op);
  op.attributes.check_all_read();

  Slots results = op.results();
  results.resize(op.output_count());
  for (size_t i = 0; i < results.size(); ++i) {
    std::optional<Value>& result = results[i];
    if (!op.wants(i)) {
      result.reset();
    } else if (!result) {
      unsupported("its output {}, {}, is not supported; export the model without it", i, quote(node.outputs[i]));
    } else if (is_half(result_type) && b.dtype(*result) == DType::f32) {
      result = b.cast(*result, result_type);
    }
  }
  return results;
}

}  // namespace kiln::onnx
