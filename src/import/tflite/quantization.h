// The first and last steps of every quantised operator. Later passes recognise these two forms, and keep values
// in whichever representation the next kernel reads best.
#pragma once

#include "import/common/fixed_point.h"
#include "import/tflite/operator.h"

namespace kiln::tflite {

/// The quantisation of a whole tensor: real = scale * (stored - zero_point).
struct Affine {
  DType dtype;
  float scale;
  int64_t zero_point;

  bool operator==(const Affine&) const = default;
};

/// Throws, naming the tensor, if its scales or zero points make no sense.
void check_quantization(const TensorInfo& tensor);

/// Throws unless the tensor has one scale.
Affine affine_of(const TensorInfo& tensor);

/// Throws unless every zero point of the tensor is 0.
void require_symmetric(const TensorInfo& tensor);

/// The tensor's one scale, or its scales along `axis`. Throws if they lie along another.
std::vector<float> channel_scales(const TensorInfo& tensor, int64_t axis);

/// The input as int32, less its zero point.
Value centred_input(Operator& op, size_t index = 0);

/// Stored values from `low` to `high`, both included.
struct StoredRange {
  int64_t low;
  int64_t high;
};

StoredRange full_range(DType dtype);
/// What the fused activation in option `slot` leaves of the output's range.
StoredRange activation_range(Operator& op, int slot);

/// Takes a centred int32: adds the zero point, clamps, and narrows.
Value stored(Builder& b, Value centred, const Affine& affine, StoredRange range);
Value stored(Builder& b, Value centred, const Affine& affine);

}  // namespace kiln::tflite
