// The table of operators: one file for each family.
#pragma once

#include <span>

#include "import/tflite/operator.h"

namespace kiln::tflite {

/// The format's numbers for the option tables that have fields.
enum class OptionsKind : uint16_t {
  none = 0,
  conv = 1,
  depthwise_conv = 2,
  pool = 5,
  svdf = 6,
  rnn = 7,
  fully_connected = 8,
  softmax = 9,
  concatenation = 10,
  add = 11,
  l2_norm = 12,
  local_response_norm = 13,
  lstm = 14,
  resize_bilinear = 15,
  reshape = 17,
  space_to_depth = 19,
  embedding_lookup_sparse = 20,
  mul = 21,
  gather = 23,
  reducer = 27,
  sub = 28,
  div = 29,
  squeeze = 30,
  sequence_rnn = 31,
  strided_slice = 32,
  split = 35,
  cast = 37,
  arg_max = 40,
  transpose_conv = 49,
  sparse_to_dense = 50,
  shape = 55,
  arg_min = 57,
  fake_quant = 58,
  pack = 59,
  one_hot = 61,
  unpack = 64,
  bidirectional_lstm = 69,
  bidirectional_rnn = 70,
  sequence_lstm = 71,
  resize_nearest = 74,
  leaky_relu = 75,
  mirror_pad = 77,
  split_v = 79,
  unique = 80,
  reverse_sequence = 87,
  if_else = 92,
  while_loop = 93,
  depth_to_space = 94,
  batch_matmul = 101,
  cumsum = 102,
  call_once = 103,
  conv_3d = 106,
  var_handle = 111,
  bucketize = 115,
  gelu = 116,
  stablehlo_pad = 256 + 10,
  stablehlo_while = 256 + 15,
  stablehlo_gather = 256 + 16,
  reduce_window = 256 + 20,
  composite = 256 + 21,
  stablehlo_case = 256 + 23,
};

/// Which operators a lowering is for, going by their inputs and outputs.
enum class Takes : uint8_t {
  plain,      ///< None is quantised or complex.
  quantized,  ///< Some are quantised.
  either,     ///< Both of those: the lowering only moves elements, or looks at the quantisation itself.
  complex,    ///< Some are complex.
};

constexpr size_t kAnyNumber = SIZE_MAX;

struct Lowering {
  std::string_view name;
  size_t most_inputs;
  OptionsKind options;
  void (*lower)(Operator&);
  Takes takes = Takes::plain;
};

using Lowerings = std::span<const Lowering>;

Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings control_lowerings();
Lowerings custom_lowerings();
Lowerings indexing_lowerings();
Lowerings list_lowerings();
Lowerings mediapipe_lowerings();
Lowerings movement_lowerings();
Lowerings quantized_activation_lowerings();
Lowerings quantized_arithmetic_lowerings();
Lowerings quantized_reduction_lowerings();
Lowerings quantized_window_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings shape_lowerings();
Lowerings signal_lowerings();
Lowerings stablehlo_lowerings();
Lowerings window_lowerings();

/// The rows of all families but the custom operators.
std::vector<Lowering> builtin_lowerings();
/// The rows of the custom operators that need no function from the user.
std::vector<Lowering> known_custom_lowerings();

/// `takes` describes the operator's tensors. Throws Unsupported, with a remedy, if there is no lowering.
Lowering find_lowering(const OperatorInfo& op, Takes takes);

/// Lowers a custom operator to a call of the user's C function.
void lower_user_operator(Operator& op, const std::string& function);

/// Applies the fused activation that option `slot` names.
Value activate(Operator& op, Value x, int slot);

}  // namespace kiln::tflite
