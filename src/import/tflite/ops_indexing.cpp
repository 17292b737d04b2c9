#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings indexing_lowerings() { return {}; }

}  // namespace kiln::tflite
