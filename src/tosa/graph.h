#pragma once

#include "ir/graph.h"

// A TOSA 1.0 graph as plain data. Operands are in the specification's order, and enumerators have its numbers.

namespace kiln::tosa {

enum class Element : uint8_t {
  boolean = 1,
  int4,
  int8,
  int16,
  int32,
  int48,
  fp32,
  fp16,
  bf16,
  shape,
  fp8e4m3,
  fp8e5m2
};

// X(enumerator, the specification's name)
// clang-format off
#define KILN_TOSA_OPERATORS(X)                                                                                       \
  X(argmax, ARGMAX) X(avg_pool2d, AVG_POOL2D) X(conv2d, CONV2D) X(conv3d, CONV3D)                                    \
  X(depthwise_conv2d, DEPTHWISE_CONV2D) X(fft2d, FFT2D) X(matmul, MATMUL) X(max_pool2d, MAX_POOL2D)                  \
  X(rfft2d, RFFT2D) X(transpose_conv2d, TRANSPOSE_CONV2D)                                                            \
  X(clamp, CLAMP) X(erf, ERF) X(sigmoid, SIGMOID) X(tanh, TANH)                                                      \
  X(add, ADD) X(arithmetic_right_shift, ARITHMETIC_RIGHT_SHIFT) X(bitwise_and, BITWISE_AND)                          \
  X(bitwise_or, BITWISE_OR) X(bitwise_xor, BITWISE_XOR) X(intdiv, INTDIV) X(logical_and, LOGICAL_AND)                \
  X(logical_left_shift, LOGICAL_LEFT_SHIFT) X(logical_right_shift, LOGICAL_RIGHT_SHIFT) X(logical_or, LOGICAL_OR)    \
  X(logical_xor, LOGICAL_XOR) X(maximum, MAXIMUM) X(minimum, MINIMUM) X(mul, MUL) X(pow, POW) X(sub, SUB)            \
  X(table, TABLE)                                                                                                    \
  X(abs, ABS) X(bitwise_not, BITWISE_NOT) X(ceil, CEIL) X(clz, CLZ) X(cos, COS) X(exp, EXP) X(floor, FLOOR)          \
  X(log, LOG) X(logical_not, LOGICAL_NOT) X(negate, NEGATE) X(reciprocal, RECIPROCAL) X(rsqrt, RSQRT) X(sin, SIN)    \
  X(select, SELECT) X(equal, EQUAL) X(greater, GREATER) X(greater_equal, GREATER_EQUAL)                              \
  X(reduce_all, REDUCE_ALL) X(reduce_any, REDUCE_ANY) X(reduce_max, REDUCE_MAX) X(reduce_min, REDUCE_MIN)            \
  X(reduce_product, REDUCE_PRODUCT) X(reduce_sum, REDUCE_SUM)                                                        \
  X(concat, CONCAT) X(pad, PAD) X(reshape, RESHAPE) X(reverse, REVERSE) X(slice, SLICE) X(tile, TILE)                \
  X(transpose, TRANSPOSE) X(gather, GATHER) X(scatter, SCATTER) X(resize, RESIZE) X(cast, CAST) X(rescale, RESCALE)  \
  X(constant, CONST) X(identity, IDENTITY) X(custom, CUSTOM) X(cond_if, COND_IF) X(while_loop, WHILE_LOOP)           \
  X(variable, VARIABLE) X(variable_write, VARIABLE_WRITE) X(variable_read, VARIABLE_READ) X(const_shape, CONST_SHAPE)
// clang-format on

enum class Opcode : uint8_t {
  stand_in,  ///< Takes the place of what could not be legalised. Such a graph is for reports, and is never written.
#define KILN_ENUMERATOR(name, ...) name,
  KILN_TOSA_OPERATORS(KILN_ENUMERATOR)
#undef KILN_ENUMERATOR
};

enum class NanMode : uint8_t { propagate = 1, ignore };
enum class ResizeMode : uint8_t { nearest = 1, bilinear };
enum class RoundingMode : uint8_t { single_round = 1, inexact_round, double_round };

/// Those of all operators. Each reads the ones that the specification gives it.
struct Attributes {
  int64_t axis = 0;
  NanMode nan_mode = NanMode::propagate;
  Ints kernel{};
  Ints stride{};
  Ints dilation{};
  Ints pad{};  ///< Also a transposed convolution's out_pad.
  Ints perms{};
  Element acc_type = Element::fp32;
  bool local_bound = false;
  bool inverse = false;
  bool round = false;
  double min_val = 0;
  double max_val = 0;
  ResizeMode mode = ResizeMode::nearest;
  bool scale32 = true;
  RoundingMode rounding_mode = RoundingMode::single_round;
  bool per_channel = false;
  bool input_unsigned = false;
  bool output_unsigned = false;
  std::string name{};  ///< Of a custom operator, or of the variable that is read or written.
  std::string domain{};
  std::string implementation{};
};

/// An index into `Block::tensors`.
using TensorId = int;
using TensorIds = std::vector<TensorId>;

struct TensorInfo {
  Element element;
  Ints shape;  ///< For Element::shape, one entry: the number of its values.
  /// Set for the result of CONST or CONST_SHAPE, and of the type that `storage_of` gives.
  std::optional<Tensor> data{};
  /// Set for the graph's inputs and outputs, and optional elsewhere. Any text; the writers make names distinct.
  std::string name{};
};

struct Block;

struct Operator {
  Opcode opcode;
  TensorIds inputs{};
  TensorIds outputs{};
  Attributes attributes{};
  std::vector<Block> regions;  ///< COND_IF: then and else. WHILE_LOOP: condition and body.
  Provenance provenance{};
};

/// Each tensor is an input or the result of one operator, which comes before its uses. A region sees only its own.
struct Block {
  std::vector<TensorInfo> tensors{};
  std::vector<Operator> operators{};
  TensorIds inputs{};
  TensorIds outputs{};
};

struct Graph {
  Block main;
  /// Declared here, in place of VARIABLE operators. `data` is the first value, if there is one.
  std::vector<TensorInfo> variables{};
};

/// "CONV2D".
std::string_view name_of(Opcode opcode);
/// "int8", "fp32".
std::string_view name_of(Element element);
/// "int8[1, 4]".
std::string to_string(const TensorInfo& tensor);
bool is_float(Element element);
/// The IR's type that holds such a value: int8 for int4, int64 for int48 and shapes, and uint8 for the bits of fp8.
DType storage_of(Element element);

}  // namespace kiln::tosa
