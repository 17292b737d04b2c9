// The closed set of operators, with their meaning.
//
// Elementwise operands have one type and one rank; along each axis their extents are equal or 1.
// Integer arithmetic wraps, and no operand values are an error except a bad index for `gather`.
// Every operator that compares floats (max, min, clamp, max_pool, reduce_max, reduce_min) gives NaN if any
// value that it looks at is NaN. Images are [batch, height, width, channels].
// What symbolic shapes leave open, such as whether a slice stays inside, is checked by the run: see conditions.h.
#pragma once

#include <optional>
#include <string_view>

#include "ir/attributes.h"

namespace kiln {

// X(name, family, operand count or -1 for any, element types, attributes)
// clang-format off
#define KILN_OPS(X)                                                                                          \
  X(constant,       constant,    0,  any,     ConstantAttrs)                                                 \
                                                                                                             \
  X(abs,            elementwise, 1,  numbers, NoAttrs)                                                       \
  X(neg,            elementwise, 1,  numbers, NoAttrs)                                                       \
  X(floor,          elementwise, 1,  floats,  NoAttrs)                                                       \
  X(ceil,           elementwise, 1,  floats,  NoAttrs)                                                       \
  X(round,          elementwise, 1,  floats,  NoAttrs)      /* Ties go to even. */                           \
  X(sqrt,           elementwise, 1,  floats,  NoAttrs)                                                       \
  X(exp,            elementwise, 1,  floats,  NoAttrs)                                                       \
  X(log,            elementwise, 1,  floats,  NoAttrs)                                                       \
  X(sin,            elementwise, 1,  floats,  NoAttrs)                                                       \
  X(cos,            elementwise, 1,  floats,  NoAttrs)                                                       \
  X(tanh,           elementwise, 1,  floats,  NoAttrs)                                                       \
  X(sigmoid,        elementwise, 1,  floats,  NoAttrs)                                                       \
  X(erf,            elementwise, 1,  floats,  NoAttrs)                                                       \
  X(clamp,          elementwise, 1,  numbers, ClampAttrs)                                                    \
  /* Float to integer truncates and saturates, with 0 for NaN; integer to integer wraps. */                  \
  X(cast,           elementwise, 1,  any,     CastAttrs)                                                     \
  X(bitcast,        elementwise, 1,  numbers, CastAttrs)    /* To a type of the same size. */                \
  X(leading_zeros,  elementwise, 1,  integers, NoAttrs)                                                      \
  X(table,          elementwise, 1,  bytes,   TableAttrs)                                                    \
  X(add,            elementwise, 2,  numbers, NoAttrs)                                                       \
  X(sub,            elementwise, 2,  numbers, NoAttrs)                                                       \
  X(mul,            elementwise, 2,  numbers, NoAttrs)                                                       \
  X(div,            elementwise, 2,  numbers, NoAttrs)      /* Integers truncate, and x / 0 is 0. */         \
  X(pow,            elementwise, 2,  floats,  NoAttrs)                                                       \
  X(max,            elementwise, 2,  any,     NoAttrs)      /* On booleans, "or". */                         \
  X(min,            elementwise, 2,  any,     NoAttrs)      /* On booleans, "and". */                        \
  X(bit_and,        elementwise, 2,  integers, NoAttrs)                                                      \
  X(bit_or,         elementwise, 2,  integers, NoAttrs)                                                      \
  X(bit_xor,        elementwise, 2,  integers, NoAttrs)                                                      \
  /* The count is clamped to [0, bits - 1]. A signed type keeps its sign when shifted right. */              \
  X(shift_left,     elementwise, 2,  integers, NoAttrs)                                                      \
  X(shift_right,    elementwise, 2,  integers, NoAttrs)                                                      \
  X(equal,          elementwise, 2,  any,     NoAttrs)                                                       \
  X(less,           elementwise, 2,  numbers, NoAttrs)                                                       \
  X(less_equal,     elementwise, 2,  numbers, NoAttrs)                                                       \
  X(select,         elementwise, 3,  any,     NoAttrs)      /* (condition, if true, if false) */             \
  /* (x, multiplier, shift), all int32, with multiplier >= 0 and shift in [-31, 30]. See Rounding. */        \
  X(rescale,        elementwise, 3,  int32,   RescaleAttrs)                                                  \
                                                                                                             \
  /* Contractions take two floats of one type, or any two of int8, uint8 and int16. Integers lose their      \
     zero points first (that of int16 is 0), and sum to int32. */                                            \
  /* (image, filter [out channels, height, width, in channels / groups]); padding adds nothing. */           \
  X(conv,           contraction, 2,  numbers, WindowAttrs)                                                   \
  /* Input position i and tap k add to output position i * stride + k * dilation - pad_before. The padding   \
     is cut off the full result, and a negative pad_after extends it. The filter is as for conv. */          \
  X(conv_transpose, contraction, 2,  numbers, WindowAttrs)                                                   \
  /* [..., m, k] times [..., k, n] or, transposed, [..., n, k]. The leading axes broadcast. */               \
  X(matmul,         contraction, 2,  numbers, MatMulAttrs)                                                   \
                                                                                                             \
  X(max_pool,       pool,        1,  numbers, WindowAttrs)  /* Padding is skipped. */                        \
  X(sum_pool,       pool,        1,  numbers, WindowAttrs)                                                   \
                                                                                                             \
  /* The axes ascend, and stay in the result with extent 1. */                                               \
  X(reduce_sum,     reduction,   1,  numbers, AxesAttrs)                                                     \
  X(reduce_product, reduction,   1,  numbers, AxesAttrs)                                                     \
  X(reduce_max,     reduction,   1,  any,     AxesAttrs)                                                     \
  X(reduce_min,     reduction,   1,  any,     AxesAttrs)                                                     \
                                                                                                             \
  X(reshape,        view,        1,  any,     ShapeAttrs)                                                    \
  X(broadcast,      view,        1,  any,     ShapeAttrs)   /* Repeats along axes of extent 1. */            \
  X(ensure_shape,   view,        1,  any,     ShapeAttrs)   /* The run fails unless the shapes are equal. */ \
  X(transpose,      view,        1,  any,     AxesAttrs)    /* Result axis i is operand axis axes[i]. */     \
  X(slice,          view,        1,  any,     SliceAttrs)   /* Result i is operand start + i * step. */      \
  X(pad,            assembly,    1,  any,     PadAttrs)                                                      \
  X(concat,         assembly,    -1, any,     AxisAttrs)                                                     \
  /* (data, integer indices): the indices' axes take the place of `axis`. */                                 \
  X(gather,         lookup,      2,  any,     AxisAttrs)                                                     \
                                                                                                             \
  /* Irregular work, done by ordinary code in runtime/. */                                                   \
  X(cumulative_sum, routine,     1,  numbers, AxisAttrs)    /* Each sum includes its own element. */         \
  /* The largest values along the last axis, descending, and their int32 indices. Equal ones keep order. */  \
  X(top_k,          routine,     1,  numbers, CountAttrs)                                                    \
  /* (data [rows, width], int32 indices [n], updates [n, width]): applies the updates to rows, in order. */  \
  X(scatter,        routine,     3,  any,     ScatterAttrs)                                                  \
  /* (real, imaginary) to (real, imaginary), along the last axis. */                                         \
  X(fft,            routine,     2,  floats,  NoAttrs)                                                       \
  /* Non-maximum suppression of (boxes [..., n, 4], scores [..., n], overlap limit, score limit, sigma) to   \
     (int32 indices [..., count], scores [..., count], int32 number kept [...]). */                          \
  X(suppress_boxes, routine,     5,  floats,  CountAttrs)                                                    \
  X(require,        routine,     1,  any,     FailureAttrs) /* The run fails unless all are true. */         \
  X(custom,         routine,     -1, any,     CustomAttrs)  /* The user's own function. */                   \
  /* A partition for the back end that `function` names. The last operand is its description, as bytes. */   \
  X(offload,        routine,     -1, any,     CustomAttrs)                                                   \
                                                                                                             \
  X(extents,        dimension,   0,  any,     ShapeAttrs)   /* The dimensions as an int64 vector. */         \
  /* Gives symbols the values of an int64 vector. The run fails if one is negative or over its limit. */     \
  X(bind_extents,   dimension,   1,  any,     BindAttrs)                                                     \
  X(require_extents, dimension,  0,  any,     RequireAttrs) /* The run fails if a value is negative. */      \
                                                                                                             \
  /* An extent of a result that differs between the branches, or from pass to pass, is a symbol that the     \
     node binds. A loop's results have the types of its regions' inputs. */                                  \
  /* (condition, values...): runs the first region on the values if the scalar is true, else the second. */  \
  X(if_else,        control,     -1, any,     BranchAttrs)                                                   \
  /* Replaces the values by the second region's results for as long as the first region gives true. */       \
  X(while_loop,     control,     -1, any,     NoAttrs)                                                       \
  /* These two take effect in the order in which they stand. */                                              \
  X(read_state,     state,       0,  any,     StateAttrs)                                                    \
  X(write_state,    state,       1,  any,     StateAttrs)                                                    \
                                                                                                             \
  /* Composites: each means exactly its decomposition in composites.cpp. */                                  \
  X(softmax,        composite,   1,  floats,  AxesAttrs)                                                     \
  X(log_softmax,    composite,   1,  floats,  AxesAttrs)                                                     \
  X(mean,           composite,   1,  floats,  AxesAttrs)                                                     \
  X(avg_pool,       composite,   1,  floats,  WindowAttrs)  /* Padding is not counted. */                    \
  X(resize,         composite,   1,  any,     ResizeAttrs)                                                   \
  X(prelu,          composite,   2,  floats,  NoAttrs)      /* (x, slope below zero) */                      \
  X(elu,            composite,   1,  floats,  NoAttrs)                                                       \
  X(gelu,           composite,   1,  floats,  NoAttrs)                                                       \
  X(gelu_tanh,      composite,   1,  floats,  NoAttrs)                                                       \
  X(hard_swish,     composite,   1,  floats,  NoAttrs)
// clang-format on

enum class Op : uint8_t {
#define KILN_ENUMERATOR(name, ...) name,
  KILN_OPS(KILN_ENUMERATOR)
#undef KILN_ENUMERATOR
};

enum class Family : uint8_t {
  constant,
  elementwise,
  contraction,
  pool,
  reduction,
  view,      ///< Reads its operand through other strides.
  assembly,  ///< Lays its operands side by side.
  lookup,
  routine,
  dimension,  ///< Between dimensions and tensors.
  control,
  state,
  composite,
};

/// The element types that an operator's first operand may have.
enum class Domain : uint8_t { any, numbers, floats, integers, int32, bytes };

struct OpInfo {
  std::string_view name;
  Family family;
  int operand_count;  ///< -1 for any number.
  Domain domain;
  Attributes (*default_attributes)();
};

const OpInfo& info(Op op);
inline std::string_view name_of(Op op) { return info(op).name; }
inline Family family_of(Op op) { return info(op).family; }
std::optional<Op> parse_op(std::string_view name);

/// The elementwise operator that a reduction or a pool folds its values with.
Op combiner_of(Op reduction);
/// The value that leaves any other unchanged under add, mul, max or min.
double identity_of(Op combiner, DType dtype);

}  // namespace kiln
