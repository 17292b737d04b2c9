#include "import/tosa/open_shapes.h"

#include <algorithm>

namespace kiln::tosa {
namespace {

constexpr int64_t kOpen = -1;

/// Nothing has been validated yet, so what is missing or absurd reads as open.
int64_t at(const Ints& list, int64_t index) {
  return index >= 0 && index < std::ssize(list) && std::in_range<int32_t>(list[index]) ? list[index] : kOpen;
}

class ShapeRules {
 public:
  ShapeRules(Block& block, Operator& op) : block_(block), op_(op), attributes_(op.attributes) {}

  void apply() {
    if (op_.opcode == Opcode::reshape) settle_shape_operand(1, [&](int64_t /*axis*/) { return remaining_extent(); });
    if (op_.opcode == Opcode::slice) {
      settle_shape_operand(2, [&](int64_t axis) { return extent(0, axis) - at(values(1), axis); });
    }
    const size_t first_argument = op_.opcode == Opcode::cond_if ? 1 : 0;
    for (Block& region : op_.regions) {
      for (size_t i = 0; i < region.inputs.size(); ++i) {
        fill(region.tensors[region.inputs[i]], [&](int64_t axis) { return extent(first_argument + i, axis); });
      }
      settle_open_shapes(region);
    }
    for (size_t i = 0; i < op_.outputs.size(); ++i) {
      fill(block_.tensors[op_.outputs[i]], [&](int64_t axis) { return result_extent(i, axis); });
    }
  }

 private:
  static void fill(TensorInfo& tensor, const auto& extent_of) {
    for (int64_t axis = 0; axis < std::ssize(tensor.shape); ++axis) {
      if (tensor.shape[axis] == kOpen) tensor.shape[axis] = std::max(extent_of(axis), kOpen);
    }
  }

  int64_t extent(size_t operand, int64_t axis) const {
    return operand < op_.inputs.size() ? at(block_.tensors[op_.inputs[operand]].shape, axis) : kOpen;
  }

  Ints values(size_t operand) const {
    if (operand >= op_.inputs.size()) return {};
    const TensorInfo& tensor = block_.tensors[op_.inputs[operand]];
    return tensor.element == Element::shape && tensor.data ? tensor.data->integers() : Ints{};
  }

  /// The operand may be shared, so the operator gets a new one, which `settle_open_shapes` then defines.
  void settle_shape_operand(size_t operand, const auto& extent_of) {
    TensorInfo settled{Element::shape, values(operand)};
    if (std::ranges::count(settled.shape, kOpen) == 0) return;
    fill(settled, extent_of);
    const Ints length = {std::ssize(settled.shape)};
    op_.inputs[operand] = static_cast<TensorId>(block_.tensors.size());
    block_.tensors.push_back({Element::shape, length, Tensor::of_integers(DType::i64, length, settled.shape)});
  }

  int64_t remaining_extent() const {
    Ints known = values(1);
    std::erase(known, kOpen);
    return product(known) > 0 ? product(block_.tensors[op_.inputs[0]].shape) / product(known) : kOpen;
  }

  int64_t window_positions(int64_t axis, int64_t taps, int64_t dilation) const {
    const int64_t stride = at(attributes_.stride, axis - 1);
    const int64_t padding = at(attributes_.pad, 2 * axis - 2) + at(attributes_.pad, 2 * axis - 1);
    if (op_.opcode == Opcode::transpose_conv2d) return (extent(0, axis) - 1) * stride + padding + taps;
    return stride > 0 ? (extent(0, axis) + padding - (taps - 1) * dilation - 1) / stride + 1 : kOpen;
  }

  int64_t convolved_extent(int64_t axis) const {
    const bool is_depthwise = op_.opcode == Opcode::depthwise_conv2d;
    if (axis == 0) return extent(0, 0);
    if (axis > std::ssize(attributes_.stride)) return is_depthwise ? extent(1, 2) * extent(1, 3) : extent(1, 0);
    return window_positions(axis, extent(1, is_depthwise ? axis - 1 : axis), at(attributes_.dilation, axis - 1));
  }

  int64_t resized_extent(int64_t axis) const {
    const int64_t denominator = at(values(1), 2 * axis - 1);
    const int64_t span =
        (extent(0, axis) - 1) * at(values(1), 2 * axis - 2) - at(values(2), axis - 1) + at(values(3), axis - 1);
    return denominator > 0 ? span / denominator + 1 : kOpen;
  }

  int64_t folded_extent(int64_t axis, bool adds) const {
    int64_t result = adds ? 0 : kOpen;
    for (size_t i = 0; i < op_.inputs.size(); ++i)
      result = adds ? result + extent(i, axis) : std::max(result, extent(i, axis));
    return result;
  }

  int64_t result_extent(size_t result, int64_t axis) const {
    using enum Opcode;
    const bool is_spatial = axis == 1 || axis == 2;
    if (op_.opcode >= reduce_all && op_.opcode <= reduce_sum) return axis == attributes_.axis ? 1 : extent(0, axis);
    switch (op_.opcode) {
      case argmax: return extent(0, axis < attributes_.axis ? axis : axis + 1);
      case avg_pool2d:
      case max_pool2d:
        return is_spatial ? window_positions(axis, at(attributes_.kernel, axis - 1), 1) : extent(0, axis);
      case conv2d:
      case conv3d:
      case depthwise_conv2d:
      case transpose_conv2d: return convolved_extent(axis);
      case matmul: return extent(axis == 2 ? 1 : 0, axis);
      case rfft2d: return axis == 2 ? extent(0, axis) / 2 + 1 : extent(0, axis);
      case concat: return folded_extent(axis, axis == attributes_.axis);
      case pad: return at(values(1), 2 * axis) + extent(0, axis) + at(values(1), 2 * axis + 1);
      case reshape: return at(values(1), axis);
      case slice: return at(values(2), axis);
      case tile: return extent(0, axis) * at(values(1), axis);
      case transpose: return extent(0, at(attributes_.perms, axis));
      case gather: return extent(axis == 1 ? 1 : 0, axis);
      case resize: return is_spatial ? resized_extent(axis) : extent(0, axis);
      case table:
      case scatter:
      case rescale: return extent(0, axis);
      case while_loop: return extent(result, axis);
      case cond_if: {
        const Block& branch = op_.regions[0];
        return result < branch.outputs.size() ? at(branch.tensors[branch.outputs[result]].shape, axis) : kOpen;
      }
      case custom: return kOpen;
      default: return folded_extent(axis, false);
    }
  }

  Block& block_;
  Operator& op_;
  const Attributes& attributes_;
};

}  // namespace

void settle_open_shapes(Block& block) {
  std::vector<Operator> operators;
  for (Operator& op : block.operators) {
    const auto added = static_cast<TensorId>(block.tensors.size());
    ShapeRules(block, op).apply();
    if (added < std::ssize(block.tensors)) operators.push_back({Opcode::const_shape, {}, {added}});
    operators.push_back(std::move(op));
  }
  block.operators = std::move(operators);
}

}  // namespace kiln::tosa
