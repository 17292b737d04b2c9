#include "tosa/unused_tensors.h"

namespace kiln::tosa {

void drop_unused_tensors(Block& block) {
  std::vector<TensorInfo> kept;
  TensorIds renumbered(block.tensors.size(), -1);
  const auto keep = [&](TensorIds& ids) {
    for (TensorId& id : ids) {
      if (renumbered[id] < 0) {
        renumbered[id] = static_cast<TensorId>(kept.size());
        kept.push_back(std::move(block.tensors[id]));
      }
      id = renumbered[id];
    }
  };
  keep(block.inputs);
  for (Operator& op : block.operators) {
    keep(op.inputs);
    keep(op.outputs);
  }
  keep(block.outputs);
  block.tensors = std::move(kept);
}

}  // namespace kiln::tosa
