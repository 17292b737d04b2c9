#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings quantized_reduction_lowerings() { return {}; }

}  // namespace kiln::tflite
