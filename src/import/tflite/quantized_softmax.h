#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

void lower_quantized_softmax(Operator& op);
void lower_quantized_log_softmax(Operator& op);

}  // namespace kiln::tflite
