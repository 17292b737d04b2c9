// What the quantised operators that work element by element or row by row have in common.
#pragma once

#include <functional>

#include "import/tflite/quantization.h"

namespace kiln::tflite {

/// The quantisation of an input or the output, which must be int8, uint8 or int16.
Affine narrow_input(const Operator& op, size_t index = 0);
Affine narrow_output(const Operator& op);

/// For an operator that LiteRT defines on int8 and uint8 alone.
void require_bytes(const Affine& affine);

/// For an operator whose output has a fixed quantisation.
void require_output(const Operator& op, float scale, int64_t zero_point);

/// The exponent of a scale that is, within LiteRT's tolerance, a power of two.
std::optional<int> power_of_two(float scale);

/// The int16 that `function` takes an int16 to, by interpolation between 513 samples. `x` and the result are int32.
/// The samples are computed in the precision of `Real`, and the output's zero point is 0.
template <class Real>
Value interpolate(Builder& b, Value x, Real input_scale, int64_t input_zero_point, Real output_scale,
                  const std::function<Real(Real)>& function);

}  // namespace kiln::tflite
