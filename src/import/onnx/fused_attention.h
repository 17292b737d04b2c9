// The part of com.microsoft's Attention that its quantised form shares.
#pragma once

#include "import/onnx/operation.h"

namespace kiln::onnx {

struct FusedAttentionInputs {
  std::optional<Value> mask{};  ///< `mask_index`, in any of its forms.
  std::optional<Value> past{};  ///< [2, batch, heads, tokens, width]
  std::optional<Value> bias{};  ///< Is added to the scores.
};

/// `projected` is [batch, tokens, widths of the queries, keys and values], as floats with their bias added. Reads the
/// node's attributes, and gives its outputs.
void attend_projected(Operation& op, Value projected, const FusedAttentionInputs& inputs);

}  // namespace kiln::onnx
