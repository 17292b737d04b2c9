#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings signal_lowerings() { return {}; }

}  // namespace kiln::tflite
