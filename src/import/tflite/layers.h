// The geometry of the operators with weights or windows, which their float and quantised forms share.
#pragma once

#include "import/common/contraction.h"
#include "import/tflite/operator.h"

namespace kiln::tflite {

/// An operator that sums products, adds a bias and applies an activation. Its weights are input 1.
struct Layer {
  Contraction contraction;
  int64_t channel_axis = 0;              ///< The axis of input 1 that runs over the output channels.
  std::optional<Value> bias{};           ///< One for each output channel.
  std::optional<int> activation_slot{};  ///< In the options.
  size_t input_index = 0;
  bool asks_int32_sums = false;   ///< Concerns int16 activations, whose sums are otherwise int64.
  bool asymmetric_input = false;  ///< Concerns a float input that is quantised at run time.
  bool is_vector = false;         ///< The result lacks the contraction's leading axis.
};

Layer read_conv(Operator& op);
Layer read_depthwise_conv(Operator& op);
Layer read_transpose_conv(Operator& op);
Layer read_fully_connected(Operator& op);
Layer read_batch_matmul(Operator& op);

/// The bias of input `index`, if there is one.
std::optional<Value> read_bias(Operator& op, size_t index, Dim channels);

/// Whether option 0 asks for SAME padding, not VALID.
bool read_same_padding(Operator& op);

constexpr int kPoolActivationSlot = 5;
WindowAttrs read_pool(Operator& op);

void set_layer_output(Operator& op, const Layer& layer, Value result);

/// Adds the bias to real sums, applies the activation, and sets the output.
void finish_real_layer(Operator& op, const Layer& layer, Value sums);

}  // namespace kiln::tflite
