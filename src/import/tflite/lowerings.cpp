#include "import/tflite/lowerings.h"

#include <algorithm>

namespace kiln::tflite {

const Lowering* find_lowering(const OperatorInfo& op) {
  if (op.is_custom) return nullptr;
  for (const Lowerings family : {activation_lowerings(), arithmetic_lowerings(), movement_lowerings(),
                                 reduction_lowerings(), shape_lowerings(), window_lowerings()}) {
    const auto found = std::ranges::find(family, op.name, &Lowering::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace kiln::tflite
