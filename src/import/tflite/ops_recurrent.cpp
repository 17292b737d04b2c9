#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings recurrent_lowerings() { return {}; }

}  // namespace kiln::tflite
