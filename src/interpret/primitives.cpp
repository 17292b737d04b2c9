#include "interpret/primitives.h"

namespace kiln {

Tensor evaluate_primitive(const Node& node, const Tensors& operands, const Type& result) {
  switch (family_of(node.op)) {
    case Family::constant: return node.attrs<ConstantAttrs>().value;
    case Family::elementwise: return evaluate_elementwise(node, operands, result);
    case Family::contraction: return evaluate_contraction(node, operands, result);
    case Family::pool: return evaluate_pool(node, operands[0], result);
    case Family::reduction: return evaluate_reduction(node, operands[0], result);
    case Family::view:
    case Family::assembly:
    case Family::lookup: return evaluate_movement(node, operands, result);
    default: internal_error("not a primitive");
  }
}

Ints broadcast_strides(const Ints& extents) {
  Ints strides = dense_strides(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace kiln
