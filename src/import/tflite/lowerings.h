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
  fully_connected = 8,
  softmax = 9,
  concatenation = 10,
  add = 11,
  l2_norm = 12,
  local_response_norm = 13,
  resize_bilinear = 15,
  reshape = 17,
  space_to_depth = 19,
  mul = 21,
  gather = 23,
  reducer = 27,
  sub = 28,
  div = 29,
  squeeze = 30,
  strided_slice = 32,
  split = 35,
  cast = 37,
  transpose_conv = 49,
  shape = 55,
  pack = 59,
  unpack = 64,
  resize_nearest = 74,
  leaky_relu = 75,
  mirror_pad = 77,
  split_v = 79,
  depth_to_space = 94,
  batch_matmul = 101,
  gelu = 116,
};

constexpr size_t kAnyNumber = SIZE_MAX;

struct Lowering {
  std::string_view name;
  size_t most_inputs;
  OptionsKind options;
  void (*lower)(Operator&);
};

using Lowerings = std::span<const Lowering>;

Lowerings activation_lowerings();
Lowerings arithmetic_lowerings();
Lowerings movement_lowerings();
Lowerings reduction_lowerings();
Lowerings shape_lowerings();
Lowerings window_lowerings();

/// Null if the operator is not supported.
const Lowering* find_lowering(const OperatorInfo& op);

/// Applies the fused activation that option `slot` names.
Value activate(Operator& op, Value x, int slot);

}  // namespace kiln::tflite
