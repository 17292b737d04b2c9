#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings quantized_activation_lowerings() { return {}; }

}  // namespace kiln::tflite
