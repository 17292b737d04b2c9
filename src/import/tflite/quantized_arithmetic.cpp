#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings quantized_arithmetic_lowerings() { return {}; }

}  // namespace kiln::tflite
