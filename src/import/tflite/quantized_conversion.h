// Operators that take numbers into, out of or between quantisations.
#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

void lower_quantize(Operator& op);
void lower_dequantize(Operator& op);
void lower_fake_quant(Operator& op);

/// An input of a quantised concatenation, in the quantisation of the output.
Value concatenated_part(Operator& op, size_t index);

}  // namespace kiln::tflite
