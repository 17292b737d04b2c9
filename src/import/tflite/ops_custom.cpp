#include "import/tflite/lowerings.h"

namespace kiln::tflite {

Lowerings custom_lowerings() { return {}; }

void lower_user_operator(Operator& /*op*/, const std::string& /*function*/) {
  unsupported("custom operators cannot be bound");
}

}  // namespace kiln::tflite
