// Operators that trade blocks of space for batch or depth.
#include "import/common/atrous.h"
#include "import/common/movement.h"
#include "import/tensorflow/families.h"
#include "import/tensorflow/windows.h"

namespace kiln::tensorflow {
namespace {

template <Value (*Lower)(Builder&, Value, int64_t)>
void with_depth(Operation& op) {
  const Layout layout(op);
  op.give(
      layout.from_channels_last(Lower(op, layout.to_channels_last(op.input()), op.attributes.integer("block_size"))));
}

/// The first versions have a square block as an attribute.
Shape read_block(Operation& op) {
  const Shape block =
      op.input_count() == 3 ? op.sizes(1, "block shape") : Shape(2, op.attributes.integer("block_size"));
  require(std::ssize(block) < op.input_rank(), "the block {} has too many axes", to_string(block));
  return block;
}

void lower_space_to_batch(Operation& op) {
  const Shape block = read_block(op);
  auto [before, after] = op.margins(op.input_count() - 1, std::ssize(block), "paddings");
  for (Shape* amounts : {&before, &after}) {
    amounts->insert(amounts->begin(), 0);
    amounts->resize(op.input_rank(), 0);
  }
  op.give(space_to_batch(op, op.emit(Op::pad, {op.input()}, PadAttrs{before, after}), block));
}

void lower_batch_to_space(Operation& op) {
  const Shape block = read_block(op);
  const auto [before, after] = op.margins(op.input_count() - 1, std::ssize(block), "crops");
  const std::optional<Value> dilated = as_dilated_convolution(op, op.input(), block, before, after);
  op.give(dilated ? *dilated : batch_to_space(op, op.input(), block, before, after));
}

using enum Takes;

constexpr Lowering kLowerings[] = {
    {"BatchToSpace", 2, lower_batch_to_space, elements},
    {"BatchToSpaceND", 3, lower_batch_to_space, elements},
    {"DepthToSpace", 1, with_depth<depth_to_space>, elements},
    {"SpaceToBatch", 2, lower_space_to_batch, elements},
    {"SpaceToBatchND", 3, lower_space_to_batch, elements},
    {"SpaceToDepth", 1, with_depth<space_to_depth>, elements},
};

}  // namespace

Lowerings block_lowerings() { return kLowerings; }

}  // namespace kiln::tensorflow
