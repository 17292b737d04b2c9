#pragma once

#include "import/tflite/operator.h"

namespace kiln::tflite {

/// TFLite_Detection_PostProcess: from (box encodings, class scores, anchors) to (boxes, classes, scores, count).
void lower_detection(Operator& op);

}  // namespace kiln::tflite
