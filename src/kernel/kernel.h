// What a kernel computes, as plain data. Two launches with equal descriptions share one piece of code. An extent or a
// stride that is a constant is compiled in; the others are arguments.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "ir/ops.h"
#include "kernel/chain.h"
#include "kernel/winograd.h"

namespace kiln {

Dim product(std::span<const Dim> factors);
Shape dense_strides(std::span<const Dim> extents);
/// A likely value, for choices that change the speed alone.
double typical(Dim dim);

/// An array as the kernel sees it: a pointer given at launch, and a stride for each axis of the iteration.
struct Operand {
  DType dtype;
  Shape strides;  ///< In elements. 0 repeats a value along the axis.
};

/// One instruction of the elementwise program that ends every kernel.
struct Step {
  enum class Kind : uint8_t {
    accumulator,  ///< What the kernel's core computed.
    literal,      ///< `number`.
    load,         ///< The element of `operand`.
    gather,       ///< The element of `operand` that lies `arguments[0]` times `stride` further on.
    apply,        ///< `op` on `arguments`; clamp takes its bounds as a second and third.
    fold,         ///< `arguments[0]` along the whole last axis, combined with `op`. See `Rows`.
  };

  Kind kind;
  DType dtype;
  std::vector<int> arguments{};  ///< Indices of earlier steps.
  Op op = Op::constant;
  Rounding rounding = Rounding::twice;
  int highest_shift = 30;  ///< Of a rescale. If it is below 30, all shifts are known to be valid.
  bool fits = false;       ///< Of a cast to an integer: no value wraps, saturates or is NaN.
  double number = 0;
  int operand = 0;
  Dim stride = 0;
  Dim index_limit = 0;  ///< A gather fails unless its index is in [0, limit); 0 if that is already known.
};

/// Whether the step takes tens of instructions.
bool is_costly(const Step& step);

/// No core: the steps alone give each element.
struct Map {};

/// No core either, but steps may fold. If the output's stride along the last axis is 0, it gets one value a row.
struct Rows {};

/// Folds the input over further axes, which the iteration lacks.
struct Reduction {
  Op combiner;
  Shape extents;
  Shape strides;
};

/// Tap t at position p reads the input at p * stride + t * dilation - pad, and nothing if that is outside it.
struct WindowAxis {
  Dim input_extent = 1;
  Dim input_stride = 0;  ///< In elements.
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad = 0;

  /// In elements, from where the input's operand points at any position.
  Dim tap_offset(int64_t tap) const { return (tap * dilation - pad) * input_stride; }
  /// Whether some tap may fall outside the input at one of the first `positions` positions.
  bool overhangs(Dim positions) const {
    const Dim last = (positions - 1) * stride + (taps - 1) * dilation - pad;
    return taps > 0 && !(always_at_most(pad, 0) && always_at_most(last, input_extent - 1));
  }
};

/// A contraction whose steps take this many bytes multiplies two pixels at once.
constexpr int64_t kPairedGroup = 8;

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
  WindowAxis horizontal{};  ///< Its pad is constant. Unless its input extent is too, no tap may fall outside.
  Dim depth = 1;
  Dim depth_stride = 0;
  bool biased = false;  ///< The bias operand is added to the sums.
  /// One step along the depth takes this many neighbouring inputs. The last step may read beyond the depth.
  int64_t group = 1;
  int64_t weight_zero_point = 0;

  bool weighted() const { return kind == Kind::contraction || kind == Kind::depthwise; }
  /// The number of weights of one output channel.
  Dim filter_size() const { return vertical.taps * horizontal.taps * depth; }
  Dim steps() const { return ceil_div(depth, group); }
  Dim packed_filter_size() const { return vertical.taps * horizontal.taps * steps() * group; }
};

using Core = std::variant<Map, Rows, Reduction, Stencil, WinogradTransform, Chain>;

/// The places in `Kernel::operands`. Those that a core lacks are left out; the steps' operands follow.
constexpr int kOutputOperand = 0;
constexpr int kInputOperand = 1;
constexpr int kWeightsOperand = 2;
constexpr int kBiasOperand = 3;

/// For each point of the iteration: runs the core, then the steps, and stores the last step in the output.
struct Kernel {
  Shape extents;
  std::vector<Operand> operands;
  Core core;
  std::vector<Step> steps;

  int rank() const { return static_cast<int>(extents.size()); }
  int y_axis() const { return rank() - 3; }
  int x_axis() const { return rank() - 2; }
  int channel_axis() const { return rank() - 1; }
};

/// "map", "reduce", "contraction", "depthwise" and so on.
std::string_view family_name(const Kernel& kernel);

/// The arithmetic operations of the core, counting padding as if it were computed; for a map, its steps.
Dim operation_count(const Kernel& kernel);

/// Replaces each dimension that is not constant by the symbol of an argument. Returns what the arguments stand for.
Shape take_arguments(Kernel& kernel);
Dim argument_symbol(size_t index);
/// The position among the arguments that one of those symbols names.
int argument_index(std::string_view symbol);

/// The whole description on one line: equal text means equal kernels.
std::string to_string(const Kernel& kernel);

}  // namespace kiln
