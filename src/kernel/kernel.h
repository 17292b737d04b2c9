// What a kernel computes, as plain data. Two launches with equal descriptions share one piece of code.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "ir/ops.h"

namespace kiln {

/// An array as the kernel sees it: a pointer given at launch, and a stride for each axis of the iteration.
struct Operand {
  DType dtype;
  Ints strides;  ///< In elements. 0 repeats a value along the axis.
};

/// One instruction of the elementwise program that ends every kernel.
struct Step {
  enum class Kind : uint8_t {
    accumulator,  ///< What the kernel's core computed.
    literal,      ///< `number`.
    load,         ///< The element of `operand`.
    gather,       ///< The element of `operand` that lies `arguments[0]` times `stride` further on.
    apply,        ///< `op` on `arguments`; clamp takes its bounds as a second and third.
  };

  Kind kind;
  DType dtype;
  std::vector<int> arguments{};  ///< Indices of earlier steps.
  Op op = Op::constant;
  Rounding rounding = Rounding::twice;
  int highest_shift = 30;  ///< Of a rescale. If it is below 30, all shifts are known to be valid.
  double number = 0;
  int operand = 0;
  int64_t stride = 0;
  int64_t index_limit = 0;  ///< A gather fails unless its index is in [0, limit); 0 if that is already known.
};

/// No core: the steps alone give each element.
struct Map {};

/// Folds the input over further axes, which the iteration lacks.
struct Reduction {
  Op combiner;
  Ints extents;
  Ints strides;
};

/// Tap t at position p reads the input at p * stride + t * dilation - pad, and nothing if that is outside it.
struct WindowAxis {
  int64_t input_extent = 1;
  int64_t input_stride = 0;  ///< In elements.
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  /// In elements, from where the input's operand points at any position.
  int64_t tap_offset(int64_t tap) const { return (tap * dilation - pad) * input_stride; }
  bool reads_input(int64_t position, int64_t tap) const {
    const int64_t source = position * stride + tap * dilation - pad;
    return source >= 0 && source < input_extent;
  }
  /// Whether some tap falls outside the input at one of the first `positions` positions.
  bool overhangs(int64_t positions) const {
    return taps > 0 && !(reads_input(0, 0) && reads_input(positions - 1, taps - 1));
  }
};

/// A core that slides a window. The iteration's axes are [outer..., y, x, channel].
struct Stencil {
  enum class Kind : uint8_t {
    contraction,  ///< Sums input times weight over the taps and `depth`; all channels read the same inputs.
    depthwise,    ///< Sums input times weight over the taps, channel by channel.
    sum_pool,
    max_pool,
  };

  Kind kind;
  WindowAxis vertical{};
  WindowAxis horizontal{};
  int64_t depth = 1;
  int64_t depth_stride = 0;
  bool biased = false;  ///< Sums start from the bias operand, not from zero.
  /// One step along the depth takes this many neighbouring inputs. The last step may read beyond the depth.
  int64_t group = 1;
  int64_t weight_zero_point = 0;

  bool weighted() const { return kind == Kind::contraction || kind == Kind::depthwise; }
  /// The number of weights of one output channel.
  int64_t filter_size() const { return vertical.taps * horizontal.taps * depth; }
  int64_t steps() const { return ceil_div(depth, group); }
  int64_t packed_filter_size() const { return vertical.taps * horizontal.taps * steps() * group; }
};

/// The places in `Kernel::operands`. Those that a core lacks are left out; the steps' operands follow.
constexpr int kOutputOperand = 0;
constexpr int kInputOperand = 1;
constexpr int kWeightsOperand = 2;
constexpr int kBiasOperand = 3;

/// For each point of the iteration: runs the core, then the steps, and stores the last step in the output.
struct Kernel {
  Ints extents;
  std::vector<Operand> operands;
  std::variant<Map, Reduction, Stencil> core;
  std::vector<Step> steps;

  int rank() const { return static_cast<int>(extents.size()); }
  int y_axis() const { return rank() - 3; }
  int x_axis() const { return rank() - 2; }
  int channel_axis() const { return rank() - 1; }
};

/// "map", "reduce", "contraction", "depthwise" and so on.
std::string_view family_name(const Kernel& kernel);

/// The arithmetic operations of the core, counting padding as if it were computed; for a map, its steps.
int64_t operation_count(const Kernel& kernel);

/// The whole description on one line: equal text means equal kernels.
std::string to_string(const Kernel& kernel);

}  // namespace kiln
