#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings quantized_window_lowerings() { return {}; }

}  // namespace kiln::tflite
