#include "import/tosa/selection.h"

#include <algorithm>

#include "support/text.h"
#include "tosa/unused_tensors.h"

namespace kiln::tosa {
namespace {

TensorId find_tensor(const Block& block, const std::string& name) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : block.tensors) {
    if (tensor.name == name || printable(tensor.name) == name) return static_cast<TensorId>(names.size());
    names.push_back(tensor.name);
  }
  fail("there is no tensor {}; {}", quote(name), suggest(name, names));
}

TensorIds chosen(const Block& block, const std::vector<std::string>& names, const TensorIds& by_default) {
  TensorIds ids;
  for (const std::string& name : names) ids.push_back(find_tensor(block, name));
  return names.empty() ? by_default : ids;
}

void give_shape(TensorInfo& input, const Shape& shape) {
  const auto fits = [](const Dim& given, int64_t stored) {
    return given.is_constant() && given.constant() > 0 && (stored < 0 || given == stored);
  };
  require(
      std::ranges::equal(shape, input.shape, fits),
      "the input {} is {} and cannot be {}, since a TOSA graph's shapes are fixed; give a number for each axis that "
      "is -1, or export the graph again",
      quote(input.name), kiln::to_string(input.shape), kiln::to_string(shape));
  input.shape = to_extents(shape);
}

bool writes_variable(const Operator& op) {
  return op.opcode == Opcode::variable_write || std::ranges::any_of(op.regions, [](const Block& region) {
           return std::ranges::any_of(region.operators, writes_variable);
         });
}

}  // namespace

void fix_input_shapes(Block& block, const ImportOptions& options) {
  const TensorIds inputs = chosen(block, options.inputs, block.inputs);
  std::vector<std::string> names;
  for (const TensorId id : inputs) names.push_back(printable(block.tensors[id].name));
  for (const auto& [name, shape] : options.shapes) {
    const auto found = name.empty() && names.size() == 1 ? names.begin() : std::ranges::find(names, name);
    require(found != names.end(), "a shape is given for {}, which is not an input; {}", quote(name),
            suggest(name, names));
    give_shape(block.tensors[inputs[found - names.begin()]], shape);
  }
  for (const TensorId id : block.inputs) std::ranges::replace(block.tensors[id].shape, -1, 1);
}

void cut(Block& block, const ImportOptions& options) {
  const bool is_whole = options.inputs.empty() && options.outputs.empty();
  const TensorIds stored_inputs = std::exchange(block.inputs, chosen(block, options.inputs, block.inputs));
  block.outputs = chosen(block, options.outputs, block.outputs);
  require(!block.outputs.empty(), "the graph has no outputs; name some with --outputs");

  std::vector<bool> is_input(block.tensors.size());
  for (const TensorId id : block.inputs) {
    require(!is_input[id], "the input {} is listed twice", quote(block.tensors[id].name));
    is_input[id] = true;
    block.tensors[id].data.reset();
  }
  std::vector<bool> is_needed(block.tensors.size());
  const auto need = [&](const TensorIds& ids) {
    for (const TensorId id : ids) is_needed[id] = !is_input[id];
  };
  need(block.outputs);
  std::vector<Operator> kept;
  for (; !block.operators.empty(); block.operators.pop_back()) {
    Operator& op = block.operators.back();
    const bool is_read = std::ranges::any_of(op.outputs, [&](TensorId id) { return is_needed[id]; });
    if (!is_read && (!is_whole || !writes_variable(op))) continue;
    need(op.inputs);
    // The operator stays for another of its results, so the one that became an input goes unread.
    for (TensorId& id : op.outputs) {
      if (!is_input[id]) continue;
      block.tensors.push_back(block.tensors[id]);
      id = static_cast<TensorId>(block.tensors.size() - 1);
    }
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  block.operators = std::move(kept);
  for (const TensorId id : stored_inputs) {
    require(!is_needed[id], "the outputs also depend on {}; add it to --inputs", quote(block.tensors[id].name));
  }
  drop_unused_tensors(block);
}

}  // namespace kiln::tosa
