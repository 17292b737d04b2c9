// A partition as the compiler describes it to the shim: a Header, its TensorRecords, its Layers, and then the
// constants. Compiled libraries hold these, so a later shim must still read every earlier version.
#pragma once

#include <cstdint>

namespace kiln::acl {

constexpr int32_t kFormatVersion = 1;
constexpr int32_t kNone = -1;

struct Header {
  int32_t version;
  int32_t tensor_count;
  int32_t layer_count;
  int32_t unused = 0;
};

enum class Element : int32_t { float32, uint8, int8, int32 };

struct TensorRecord {
  int64_t constant;  ///< Where its elements start among the constants, or kNone.
  int32_t operand;   ///< Its place among the operands of a run, or kNone.
  Element element;
  int32_t extents[4];  ///< Batch, height, width and channels.
};

/// A tensor as one layer sees it. Only the ratios of a layer's scales matter, so its output's is 1.
struct Use {
  int32_t tensor = kNone;
  int32_t zero_point = 0;
  float scale = 1;
};

struct WindowAxis {
  int32_t size;
  int32_t stride;
  int32_t dilation;
  int32_t pad_before;
  int32_t pad_after;
};

enum class Kind : int32_t {
  convolution,  ///< Of an image, weights [out, height, width, in] and a bias.
  depthwise,    ///< The weights are [1, height, width, out].
  dense,        ///< The weights are [out, in].
  max_pool,
  average_pool,
  add,
};

struct Layer {
  Kind kind;
  Use inputs[3];
  Use output;
  WindowAxis axes[2];  ///< Height and width.
  int32_t counts_padding;
  float low;  ///< The result's bounds, less its zero point. They may be infinite.
  float high;
};

}  // namespace kiln::acl
