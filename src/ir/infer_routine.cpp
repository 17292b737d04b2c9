#include "ir/infer_routine.h"

namespace kiln {

std::vector<Type> infer_routine(const Node& node, std::span<const Type> /*operands*/) {
  unsupported("{} is not supported", name_of(node.op));
}

}  // namespace kiln
