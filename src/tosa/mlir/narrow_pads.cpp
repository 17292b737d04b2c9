#include "tosa/mlir/narrow_pads.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tosa/validate/rules.h"

namespace kiln::tosa::mlir {
namespace {

constexpr size_t kMostAxes = 3;

struct Step {
  Ints shape;
  Ints padding;
};

/// Moves as much of `rest`'s padding into its shape as one narrow PAD can add, and returns that PAD. Axes that it does
/// not pad join the one before them.
Step take_step(Step& rest) {
  Step step{{1}, {0, 0}};
  for (size_t axis = 0; axis < rest.shape.size(); ++axis) {
    const std::span<int64_t> wanted = std::span(rest.padding).subspan(2 * axis, 2);
    const int64_t extent = rest.shape[axis];
    const bool is_padded = wanted[0] + wanted[1] > 0;
    if (is_padded && step.shape == Ints{1} && step.padding == Ints{0, 0}) step = {};
    if (is_padded && step.shape.size() < kMostAxes) {
      step.shape.push_back(extent);
      for (int64_t& amount : wanted) rest.shape[axis] += step.padding.emplace_back(std::exchange(amount, 0));
    } else {
      step.shape.back() *= extent;
      for (int64_t& amount : std::span(step.padding).last(2)) amount *= extent;
    }
  }
  return step;
}

/// An invalid one is left as it is, for MLIR to refuse.
bool is_wide_pad(const Block& block, const Operator& op) {
  if (op.opcode != Opcode::pad) return false;
  try {
    for (const TensorIds* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) check_tensor(block.tensors[id]);
    }
    check_operands({block, op});
    check_conditions({block, op});
  } catch (const Error&) {
    return false;
  }
  return block.tensors[op.inputs[0]].shape.size() > kMostAxes;
}

void respell(Block& block, const Operator& pad) {
  const Element element = block.tensors[pad.inputs[0]].element;
  const auto emit = [&](Opcode opcode, TensorIds inputs, TensorInfo result) {
    const auto id = static_cast<TensorId>(block.tensors.size());
    block.tensors.push_back(std::move(result));
    block.operators.push_back({opcode, std::move(inputs), {id}, {}, {}, pad.provenance});
    return id;
  };
  const auto list = [&](const Ints& values) {
    const Ints length = {std::ssize(values)};
    return emit(Opcode::const_shape, {}, {Element::shape, length, Tensor::of_integers(DType::i64, length, values)});
  };

  TensorId value = pad.inputs[0];
  Step rest{block.tensors[value].shape, block.tensors[pad.inputs[1]].data->integers()};
  while (std::ranges::any_of(rest.padding, [](int64_t amount) { return amount > 0; })) {
    auto [shape, padding] = take_step(rest);
    value = emit(Opcode::reshape, {value, list(shape)}, {element, shape});
    for (size_t i = 0; i < padding.size(); ++i) shape[i / 2] += padding[i];
    value = emit(Opcode::pad, {value, list(padding), pad.inputs[2]}, {element, shape});
  }
  const TensorId shape = list(rest.shape);
  block.operators.push_back({Opcode::reshape, {value, shape}, pad.outputs, {}, {}, pad.provenance});
}

}  // namespace

void narrow_pads(Block& block) {
  std::set<TensorId> unread;
  for (Operator& op : std::exchange(block.operators, {})) {
    for (Block& region : op.regions) narrow_pads(region);
    if (is_wide_pad(block, op)) {
      unread.insert(op.inputs[1]);
      respell(block, op);
    } else {
      block.operators.push_back(std::move(op));
    }
  }
  for (const Operator& op : block.operators) {
    for (const TensorId id : op.inputs) unread.erase(id);
  }
  std::erase_if(block.operators, [&](const Operator& op) {
    return op.opcode == Opcode::const_shape && op.outputs.size() == 1 && unread.contains(op.outputs[0]);
  });
}

}  // namespace kiln::tosa::mlir
